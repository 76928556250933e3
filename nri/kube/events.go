package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// eventLife is under the hour for which the API server keeps an event. An older one is not sent,
// because a restarted daemon could no longer tell whether it had been.
const eventLife = 30 * time.Minute

type event struct {
	reason.Outcome
	// key is the same for events that say the same, so that the API server keeps one of them.
	key string
	at  time.Time
}

// events returns what a report has to say as events.
func (r Report) events() []event {
	if !slices.Contains(r.Selected, r.Container) {
		return nil
	}
	all := []event{r.event(r.Restore, r.RestoreAt), r.event(r.Capture, r.CaptureAt), r.event(r.Push, time.Now())}
	// What happens at a stop is sent at once, since the pod is about to go.
	if !r.Stopping {
		all = append(all, podEvent(r.Pod.UID, r.Keep))
	}
	return slices.DeleteFunc(all, func(e event) bool { return eventType(e.Reason) == "" })
}

func podEvent(podUID string, outcome reason.Outcome) event {
	return event{Outcome: outcome, key: string(outcome.Reason) + podUID + clip(outcome.Message), at: time.Now()}
}

func (r Report) event(outcome reason.Outcome, at time.Time) event {
	outcome = outcome.About(r.Container)
	subject := r.ContainerID + clip(outcome.Message)
	if outcome.Reason.AboutSettings() {
		subject = r.Pod.UID + clip(outcome.Message) // each container reports the pod's mistake
	}
	if outcome.Reason == reason.WaitingForCheckpointReadiness {
		subject = r.ContainerID // the message follows the probe's last answer
	}
	return event{Outcome: outcome, key: string(outcome.Reason) + subject, at: at}
}

// eventType returns "" for a reason that is not worth an event.
func eventType(why reason.Reason) string {
	switch why {
	case "", reason.Pending, reason.Capturing, reason.NotRequested, reason.Pushing, reason.WillKeep:
		return ""
	case reason.Restored, reason.Captured, reason.Skipped, reason.Terminating, reason.WaitingForCheckpointReadiness,
		reason.NoSnapshot, reason.SnapshotMismatch, reason.SnapshotExpired, reason.Disabled,
		reason.Pushed, reason.NotShared, reason.FetchTooSlow, reason.CheckTooSlow, reason.Kept, reason.NotWanted:
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}

// WarnOfPod sends a warning that no condition has. Without the pod it does nothing.
func (r *Reporter) WarnOfPod(ctx context.Context, ref PodRef, outcome reason.Outcome) error {
	pod := r.cluster.Pod(ref)
	if pod == nil {
		return nil
	}
	return r.send(ctx, "Pod", pod, event{Outcome: outcome, key: string(outcome.Reason) + outcome.Message, at: time.Now()})
}

// TellOfState sends an event about a pod's state to the pod, which may have gone, and to its owner, which outlasts it.
func (r *Reporter) TellOfState(ctx context.Context, pod *corev1.Pod, outcome reason.Outcome) error {
	err := r.send(ctx, "Pod", pod, podEvent(string(pod.UID), outcome))
	future, _ := exchange.FutureOf(string(pod.UID), pod.Annotations)
	kind, owner := "", &metav1.ObjectMeta{Namespace: pod.Namespace}
	if controller := metav1.GetControllerOfNoCopy(pod); future.Owner != nil {
		kind, owner.Name, owner.UID = future.Owner.Kind, future.Owner.Name, types.UID(future.Owner.UID)
	} else if controller != nil {
		kind, owner.Name, owner.UID = controller.Kind, controller.Name, controller.UID
	} else {
		return err
	}
	outcome.Message = "pod " + pod.Name + ": " + outcome.Message
	return errors.Join(err, r.send(ctx, kind, owner, podEvent(string(pod.UID), outcome)))
}

// WarnOfNode sends a warning about the Node, once for each message. Without a Node it does nothing.
func (r *Reporter) WarnOfNode(ctx context.Context, outcome reason.Outcome) error {
	node := r.cluster.node()
	if node == nil {
		return nil
	}
	return r.send(ctx, "Node", node, event{Outcome: outcome, key: string(outcome.Reason) + outcome.Message, at: time.Now()})
}

// send returns an error only if another try may succeed.
func (r *Reporter) send(ctx context.Context, kind string, about metav1.Object, e event) error {
	if time.Since(e.at) >= eventLife {
		return nil
	}
	prefix := strings.TrimRight(fmt.Sprintf("%.200s", about.GetName()), ".-")
	version := "apps/v1"
	if kind == "Pod" || kind == "Node" {
		version = "v1"
	}
	sum := sha256.Sum256([]byte(e.key))
	request := r.cluster.api.Load().core.Post().Namespace(cmp.Or(about.GetNamespace(), metav1.NamespaceDefault)).Resource("events")
	err := request.Body(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", prefix, sum[:8])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: version, Kind: kind, Namespace: about.GetNamespace(), Name: about.GetName(), UID: about.GetUID(),
		},
		Type: eventType(e.Reason), Reason: string(e.Reason), Message: clip(e.Message),
		Source:         corev1.EventSource{Component: "rekindled", Host: r.cluster.nodeName},
		FirstTimestamp: metav1.NewTime(e.at), LastTimestamp: metav1.NewTime(e.at), Count: 1,
	}).Do(ctx).Error()
	if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	if rejected(err) {
		slog.Warn("the API server has rejected an event", "namespace", about.GetNamespace(), "name", about.GetName(), "error", err)
		return nil
	}
	return err
}

// rejected reports whether the API server would give the same request the same error again.
func rejected(err error) bool {
	answer, ok := errors.AsType[*apierrors.StatusError](err)
	passing := []int32{http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests}
	return ok && answer.ErrStatus.Code/100 == 4 && !slices.Contains(passing, answer.ErrStatus.Code)
}
