package overview

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/inventory"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// addTimeSaved holds each clone's time from creation to Ready against the median cold start's.
func (s *Summary) addTimeSaved(clones, cold []*corev1.Pod, snapshots []inventory.Snapshot) {
	baseline, measured := medianColdStart(clones, cold, snapshots)
	if measured {
		s.ColdSeconds = new(baseline.Seconds())
	}
	for _, pod := range clones {
		took, timed := reportOf(pod).ReadyAfter()
		if _, ready := podspec.ReadyAfter(pod); measured && timed {
			s.SecondsSaved += (baseline - took).Seconds()
		} else if ready {
			s.SecondsSaved += estimate(pod).Seconds()
			s.Estimated = true
		}
	}
}

// medianColdStart goes by the present pods, and by those that the clones' snapshots remember.
func medianColdStart(clones, cold []*corev1.Pod, snapshots []inventory.Snapshot) (median time.Duration, measured bool) {
	byPod := map[string]time.Duration{}
	for _, s := range snapshots {
		if !slices.ContainsFunc(clones, func(pod *corev1.Pod) bool { return reportOf(pod).Mentions(s.ID) }) {
			continue
		}
		for _, c := range s.Copies {
			for _, start := range c.ColdStarts {
				byPod[start.PodUID] = start.Took.Duration
			}
		}
	}
	for _, pod := range cold {
		if took, timed := reportOf(pod).ReadyAfter(); timed {
			byPod[string(pod.UID)] = took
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
