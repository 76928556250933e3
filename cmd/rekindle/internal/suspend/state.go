package suspend

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// State is how a workload stands.
type State string

// The states. Unknown is that of a workload which could not be read.
const (
	Running    State = "Running"
	Starting   State = "Starting"
	Suspending State = "Suspending"
	Suspended  State = "Suspended"
	Idle       State = "Idle"
	Unknown    State = "Unknown"
)

// StateOf takes zero for Suspended, however the workload got there.
func StateOf(w workload.WithPods) State {
	switch {
	case atZero(w.Workload) && livePods(w) > 0:
		return Suspending
	case atZero(w.Workload):
		return Suspended
	case w.Ready < w.Replicas || !w.Settled:
		return Starting
	case livePods(w) == 0:
		return Idle
	}
	return Running
}

// livePods leaves out evicted pods, which stay until they are collected.
func livePods(w workload.WithPods) (count int) {
	for _, pod := range w.Pods {
		if !podspec.Ended(pod) || pod.DeletionTimestamp != nil {
			count++
		}
	}
	return count
}

func await(ctx context.Context, c *kube.Cluster, ref workload.Ref, awaited func(workload.WithPods) (string, error)) error {
	var w workload.WithPods
	err := c.Await(ctx, ref.String(), func() (_ string, err error) {
		if w, err = read(ctx, c, ref); err != nil {
			return "", err
		}
		return awaited(w)
	})
	if err == nil {
		c.Say(ref.String(), "%s", StateOf(w))
	}
	return err
}

func awaitedAtZero(w workload.WithPods) (string, error) {
	switch {
	case !atZero(w.Workload):
		return "", errors.New("something has scaled it up again; stop what manages its size, such as an operator or a GitOps tool")
	case livePods(w) > 0:
		return fmt.Sprintf("waiting for its pods to go, with %d left", livePods(w)), nil
	case !w.Settled:
		return "waiting for its controller", nil
	}
	return "", nil
}

func awaitedRollout(w workload.WithPods) (string, error) {
	if w.Settled && w.Ready >= w.Replicas {
		return "", nil
	}
	awaited := fmt.Sprintf("waiting for its rollout, with %d of %d pods ready", w.Ready, w.Replicas)
	for _, pod := range w.Pods {
		trouble := workload.Trouble(pod)
		if keeps := podspec.Condition(pod, reason.ConditionKeepsState); keeps.Reason == string(reason.AwaitingState) {
			trouble = keeps.Message
		}
		if trouble != "" && !podspec.Ended(pod) {
			return fmt.Sprintf("%s; pod %s: %s", awaited, pod.Name, trouble), nil
		}
	}
	return awaited, nil
}

// Standing is where a run has left a workload. Its fields are part of the commands' JSON.
type Standing struct {
	workload.Ref
	Stage    int   `json:"stage"`
	State    State `json:"state"`
	Replicas int32 `json:"replicas"`
	Ready    int32 `json:"ready"`
	// ResumesTo is the size that is kept on a suspended workload.
	ResumesTo int32 `json:"resumesTo"`
	// Discards is set by a suspend, for a workload that had pods to lose.
	Discards *Discard `json:"discards,omitempty"`
}

// Survey reads how the stages stand, also after ctx has ended.
func Survey(ctx context.Context, c *kube.Cluster, stages Stages, discards Discards) (standings []Standing) {
	ctx, cancel := kube.ForCleanUp(ctx, 15*time.Second)
	defer cancel()
	for i, stage := range stages {
		found, _ := inParallel(stage, func(ref workload.Ref) (Standing, error) {
			s := Standing{Ref: ref, Stage: i + 1, State: Unknown, Discards: discards[ref]}
			w, err := read(ctx, c, ref)
			if err != nil {
				return s, err
			}
			s.State = StateOf(w)
			s.Replicas, s.Ready = w.Replicas, w.Ready
			s.ResumesTo = ptr.Deref(Current(w.Workload), Record{}).Replicas
			return s, nil
		})
		standings = append(standings, found...)
	}
	return standings
}
