package overview

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/inventory"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// addTimeSaved holds each clone's time from creation to Ready against the median cold start's.
func (s *Summary) addTimeSaved(pods []*corev1.Pod, snapshots []inventory.Snapshot) {
	baseline, measured := medianColdStart(pods, snapshots)
	if measured {
		s.ColdSeconds = new(baseline.Seconds())
	}
	for _, pod := range pods {
		first, timed := reportOf(pod).FirstStart()
		isClone := podspec.Condition(pod, reason.ConditionRestored).Status == corev1.ConditionTrue
		switch {
		case first.Restored && measured:
			s.SecondsSaved += (baseline - first.ReadyAfter).Seconds()
		case first.Restored, !timed && isClone && workload.IsReady(pod):
			s.SecondsSaved += estimate(pod).Seconds()
			s.Estimated = true
		}
	}
}

// medianColdStart goes by the present pods, and by those that their snapshots remember.
func medianColdStart(pods []*corev1.Pod, snapshots []inventory.Snapshot) (median time.Duration, measured bool) {
	byPod := map[string]time.Duration{}
	used := map[string]bool{}
	for _, pod := range pods {
		report := reportOf(pod)
		if first, timed := report.FirstStart(); timed && !first.Restored {
			byPod[string(pod.UID)] = first.ReadyAfter
		}
		for _, c := range report.Containers {
			used[ptr.Deref(c.Snapshot, exchange.Snapshot{}).ID] = true
		}
	}
	for _, s := range snapshots {
		if !used[s.ID] {
			continue
		}
		for _, c := range s.Copies {
			for _, start := range c.ColdStarts {
				byPod[start.PodUID] = start.Took.Duration
			}
		}
	}
	times := slices.Sorted(maps.Values(byPod))
	if len(times) == 0 {
		return 0, false
	}
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2, true
}

// estimate is for a clone with no cold start to go by, as after a bake. A pod's containers start side by side,
// so it gains what the slowest does.
func estimate(pod *corev1.Pod) (saved time.Duration) {
	for name, c := range reportOf(pod).Containers {
		if container, found := podspec.Find(pod, name); found {
			saved = max(saved, c.Saved-container.ProbeWait())
		}
	}
	return saved
}

func reportOf(pod *corev1.Pod) exchange.PodReport {
	return exchange.Report(string(pod.UID), pod.Annotations)
}
