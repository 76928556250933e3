package explain

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// LastPod is what became of the workload's newest pod.
type LastPod struct {
	Name     string         `json:"name"`
	Node     string         `json:"node"`
	Restored bool           `json:"restored"`
	Start    reason.Outcome `json:"start"`
	Capture  reason.Outcome `json:"capture"`
}

func lastPodOf(pod *corev1.Pod) *LastPod {
	outcome := func(kind corev1.PodConditionType) reason.Outcome {
		if c := podspec.Condition(pod, kind); c.Reason != "" {
			return reason.Outcome{Reason: reason.Reason(c.Reason), Message: c.Message}
		}
		const silent = "its node has not reported; " +
			"check that the pod was created after the workload opted in, and that rekindled runs there"
		return reason.Pending.Because("%s", cmp.Or(workload.Trouble(pod), silent))
	}
	last := &LastPod{
		Name: pod.Name, Node: pod.Spec.NodeName,
		Start: outcome(reason.ConditionRestored), Capture: outcome(reason.ConditionCheckpointed),
	}
	last.Restored = last.Start.Reason == reason.Restored
	return last
}

// lasts reports whether the next pod is going to meet an obstacle to a capture too.
func lasts(why reason.Reason) bool {
	return slices.Contains([]reason.Reason{
		reason.Unsupported, reason.WrongRuntime, reason.PerPodValue, reason.FreezeTooLong, reason.StoreFull,
		reason.BackOff, reason.PreCheckpointFailed, reason.CaptureFailed, reason.PodUnknown, reason.PostStartHook,
		reason.VolumeNotCompared, reason.VolumeChanged, reason.OpenedConnections, reason.UnknownGenerator, reason.Unused,
		reason.NodeTooOld,
	}, why)
}

// addLastPod adds what the pod has run into. It reports whether the changes lift all of that.
func (e *Explanation) addLastPod(w workload.Workload, pod *corev1.Pod, containers []selected) (lifted bool) {
	last := lastPodOf(pod)
	e.LastPod = last
	lifted = true
	learn := func(obstacle reason.Outcome, can *bool) {
		lifted = lifted && slices.ContainsFunc(e.Obstacles, func(o reason.Outcome) bool { return o.Reason == obstacle.Reason })
		e.learn(obstacle, can)
	}
	if lasts(last.Capture.Reason) {
		report := exchange.Report(string(pod.UID), pod.Annotations)
		for _, c := range containers {
			lifted = e.addReported(w, c, report.Containers[c.Name]) && lifted
		}
		learn(last.Capture, &e.CanCapture)
		e.CanRestore = e.CanRestore && last.Restored
	}
	switch last.Start.Reason {
	case reason.RestoreFailed, reason.PostRestoreFailed, reason.SnapshotQuarantined, reason.SnapshotUntrusted,
		reason.VolumeConflict:
		learn(last.Start, &e.CanRestore)
	}
	if keeps := podspec.Condition(pod, reason.ConditionKeepsState); keeps.Status == corev1.ConditionFalse {
		if why := reason.Reason(keeps.Reason); why != reason.Pending && why != reason.NotWanted {
			learn(why.Because("%s", keeps.Message), &e.CanRestore)
		}
	}
	if crash := crashOf(pod); crash != nil {
		e.ruleOut(*crash)
		return false
	}
	return lifted
}

// addReported adds each obstacle that the node has found, unless the template has shown it already.
func (e *Explanation) addReported(w workload.Workload, c selected, report exchange.ContainerReport) (lifted bool) {
	lifted = true
	for _, obstacle := range report.Obstacles {
		outcome := obstacle.About(c.Name)
		if !slices.ContainsFunc(e.Obstacles, func(o reason.Outcome) bool { return strings.HasPrefix(o.Message, outcome.Message) }) {
			e.Obstacles = append(e.Obstacles, outcome)
			e.suggestVouch(w, c, obstacle.Vouch, true)
			lifted = lifted && obstacle.Vouch != (settings.Vouch{})
		}
	}
	return lifted
}

// crashOf returns nil unless one of the pod's containers keeps exiting.
func crashOf(pod *corev1.Pod) *reason.Outcome {
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		exit := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
		backsOff := s.State.Waiting != nil && s.State.Waiting.Reason == "CrashLoopBackOff"
		if exit != nil && !s.Ready && (backsOff || s.RestartCount > 0 && exit.ExitCode != 0) {
			return new(reason.CaptureInterrupted.Because("it keeps exiting, last with code %d (%s), so the pod is never warm; "+
				"see `kubectl logs --previous %s -c %s`", exit.ExitCode, exit.Reason, pod.Name, s.Name).About(s.Name))
		}
	}
	return nil
}
