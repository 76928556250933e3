// Package bake makes a workload's snapshot ahead of time, from a pod that serves nobody.
package bake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/explain"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// Options may each be left out.
type Options struct {
	// Name makes a PodSnapshot. It defaults to the one that the workload restores, if it names one.
	Name string
	Node string
	// Manifests are the objects that will be applied with the workload.
	Manifests []runtime.Object
}

// Bake runs the workload's template until it is captured. ctx must have a deadline.
func Bake(ctx context.Context, c *kube.Cluster, w workload.Workload, options Options) (stored []snapshot.Stored, err error) {
	w = w.Admitted(workload.ReadAdmission(ctx, c, w.Namespace))
	job, name, err := plan(ctx, c, w, options)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be baked: %w", w, err)
	}
	if err := c.Create(ctx, job); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, remove(ctx, c, job)) }()
	c.Say(w.String(), "job/%s runs the real application; whatever in it does not wait for postCheckpoint "+
		"can take work from a queue until the Job is removed", job.Name)
	stored, err = capture(ctx, c, job, name)
	if err != nil && reason.Of(err, reason.CaptureFailed).Reason == reason.OpenedConnections {
		err = fmt.Errorf("%w\nthe bake's pod may have taken real work there; it is stopped as any pod of %s would be", err, w)
	}
	return stored, err
}

// capture waits for the snapshot of the Job's pod. name is empty for an automatic one.
func capture(ctx context.Context, c *kube.Cluster, job *batchv1.Job, name string) ([]snapshot.Stored, error) {
	pod, err := awaitPod(ctx, c, job)
	if err != nil {
		return nil, fmt.Errorf("job/%s: %w", job.Name, err)
	}
	if name == "" {
		return snapshot.Ensure(ctx, c, pod)
	}
	s := snapshot.Describe(pod, name)
	err = snapshot.Capture(ctx, c, s)
	if err == nil {
		snapshot.AwaitPush(ctx, c, s)
	} else if s.UID != "" {
		// The next run needs the name, and the pod that there would be to look at is about to go.
		err = errors.Join(err, snapshot.Delete(ctx, c, s))
	}
	return snapshot.Of(s), err
}

// plan refuses what would be run in vain. name is empty for an automatic snapshot.
func plan(ctx context.Context, c *kube.Cluster, w workload.Workload, options Options) (job *batchv1.Job, name string, err error) {
	if set, ok := w.Object.(*appsv1.StatefulSet); ok && len(set.Spec.VolumeClaimTemplates) > 0 {
		return nil, "", errors.New("each of its pods has volumes of its own, which no other may use; " +
			"they are captured when they first run")
	}
	if !w.OptedIn() {
		return nil, "", settings.NotOptedIn()
	}
	request, err := settings.Parse(w.Template.Annotations)
	if err != nil {
		return nil, "", err
	}
	if err := checkClaims(ctx, c, w); err != nil {
		return nil, "", err
	}
	if job, err = jobFor(ctx, c, w, options); err != nil {
		return nil, "", err
	}
	annotations := job.Spec.Template.Annotations
	delete(annotations, settings.AnnotationRestoreFrom)
	delete(annotations, settings.AnnotationCheckpoint)
	if name, err = nameFor(w, request, options.Name); err != nil {
		return nil, "", err
	}
	facts := explain.Gather(ctx, c, w.Namespace)
	if name == "" {
		err := errors.Join(checkOrdinals(w, request, facts.Lifecycles), checkServices(ctx, c, w, options.Manifests))
		if err != nil {
			return nil, "", err
		}
	} else if request.RestoreFrom == nil || request.RestoreFrom.Name != name {
		c.Say(w.String(), "its pods will restore this snapshot only if you give them %s: %s", settings.AnnotationRestoreFrom, name)
	}
	annotations[settings.AnnotationSnapshot] = string(settings.ModeAuto)

	asJob, _ := workload.Of(job)
	for _, obstacle := range facts.Obstacles(asJob) {
		err = errors.Join(err, obstacle)
	}
	if err == nil && name != "" {
		annotations[settings.AnnotationSnapshot] = string(settings.ModeManual)
		standIn := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}}
		err = snapshot.Rehearse(ctx, c, snapshot.Describe(standIn, name))
	}
	return job, name, err
}

func nameFor(w workload.Workload, request settings.Pod, given string) (string, error) {
	containers := podspec.Names(&corev1.Pod{Spec: w.Template.Spec})
	source := request.RestoreFrom
	switch {
	case given != "":
		return given, nil
	case source != nil && source.Container != "" && !slices.Contains(containers, source.Container):
		return "", fmt.Errorf("it restores the container %q, which it does not have; "+
			"bake the workload that has it, with --name %s", source.Container, source.Name)
	case source != nil:
		return source.Name, nil
	case request.Mode == settings.ModeManual:
		return "", reason.NotRequested.Because("its mode is manual, so its pods would not restore the snapshot; "+
			"give them %s, or pass --name", settings.AnnotationRestoreFrom)
	}
	return "", nil
}

func awaitPod(ctx context.Context, c *kube.Cluster, job *batchv1.Job) (pod *corev1.Pod, err error) {
	w, _ := workload.Of(job)
	err = c.Await(ctx, w.String(), func() (string, error) {
		loaded, err := w.LoadPods(ctx, c)
		if len(loaded.Pods) > 0 {
			pod = loaded.Pods[0]
			return "", nil
		}
		var events corev1.EventList
		// Only an event tells of a pod that admission refuses.
		refusals := client.MatchingFields{"involvedObject.uid": string(job.UID), "reason": "FailedCreate"}
		if c.List(ctx, &events, client.InNamespace(job.Namespace), refusals) == nil && len(events.Items) > 0 {
			return events.Items[0].Message, err
		}
		return "waiting for its pod", err
	})
	return pod, err
}

// remove returns once the Job and its pod are gone.
func remove(ctx context.Context, c *kube.Cluster, job *batchv1.Job) error {
	grace := time.Duration(*job.Spec.Template.Spec.TerminationGracePeriodSeconds) * time.Second // the API server has defaulted it
	ctx, cancel := kube.ForCleanUp(ctx, grace+time.Minute)
	defer cancel()
	deleted := false
	err := c.Await(ctx, "job/"+job.Name, func() (string, error) {
		var err error
		if deleted {
			err = c.Get(ctx, client.ObjectKeyFromObject(job), &batchv1.Job{})
		} else {
			err = c.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationForeground))
		}
		if err != nil {
			return "", client.IgnoreNotFound(err)
		}
		deleted = true
		return "cleaning up", nil
	})
	if err != nil {
		return fmt.Errorf("delete job/%s: %w", job.Name, err)
	}
	return nil
}
