package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// eventLife is under the hour for which the API server keeps an event. An older one is not sent,
// because a restarted daemon could no longer tell whether it had been.
const eventLife = 30 * time.Minute

type event struct {
	// key is the same for events that say the same, so that the API server keeps one of them.
	key     string
	reason  reason.Reason
	message string
	at      time.Time
}

func eventOf(r Report, outcome reason.Outcome, at time.Time) (event, bool) {
	e := event{reason: outcome.Reason, message: clip(outcome.About(r.Container).Message), at: at}
	switch {
	case !slices.Contains(r.Selected, r.Container), outcome.Reason == "":
		return e, false
	case outcome.Reason == reason.Pending, outcome.Reason == reason.Capturing, outcome.Reason == reason.NotRequested, outcome.Reason == reason.Pushing:
		return e, false
	case outcome.Reason.AboutSettings():
		e.key = r.Pod.UID + e.message
	case outcome.Reason == reason.WaitingForCheckpointReadiness:
		e.key = r.ContainerID
	default:
		e.key = r.ContainerID + e.message
	}
	return e, time.Since(at) < eventLife
}

func (e event) kind() string {
	switch e.reason {
	case reason.Restored, reason.Captured, reason.Skipped, reason.Terminating, reason.WaitingForCheckpointReadiness,
		reason.NoSnapshot, reason.SnapshotMismatch, reason.SnapshotExpired, reason.Disabled, reason.Pushed, reason.NotShared, reason.FetchTooSlow:
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}

// WarnOfNode sends a warning about the Node, once for each message. Without a Node it does nothing.
func (r *Reporter) WarnOfNode(ctx context.Context, outcome reason.Outcome) error {
	node := r.cluster.node()
	if node == nil {
		return nil
	}
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
	return r.sendAbout(ctx, about, node.Name, event{key: outcome.Message, reason: outcome.Reason, message: clip(outcome.Message), at: time.Now()})
}

func (r *Reporter) send(ctx context.Context, pod *corev1.Pod, e event) error {
	return r.sendAbout(ctx, corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, pod.Spec.NodeName, e)
}

func (r *Reporter) sendAbout(ctx context.Context, about corev1.ObjectReference, nodeName string, e event) error {
	sum := sha256.Sum256([]byte(string(e.reason) + e.key))
	_, err := r.cluster.api.Load().core.Events(cmp.Or(about.Namespace, metav1.NamespaceDefault)).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", strings.TrimRight(fmt.Sprintf("%.200s", about.Name), ".-"), sum[:8])},
		InvolvedObject: about, Type: e.kind(), Reason: string(e.reason), Message: e.message,
		Source:         corev1.EventSource{Component: "rekindled", Host: nodeName},
		FirstTimestamp: metav1.NewTime(e.at), LastTimestamp: metav1.NewTime(e.at), Count: 1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
