package explain

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// Sleep says whether a pod sleeps, or else why it is awake.
type Sleep struct {
	Pod    string `json:"pod"`
	Asleep bool   `json:"asleep"`
	reason.Outcome
}

// checkSleep foretells what would keep a pod awake for good. That is no obstacle to a snapshot.
func (f *Facts) checkSleep(e *Explanation, w workload.Workload, sleep settings.Sleep) {
	pod := w.NextPod()
	if _, err := sleep.Ignore.PortNumbers(podspec.NamedPorts(pod)); err != nil {
		e.note("it never sleeps: %v", err)
	}
	if why := podspec.Sleepless(pod); why != "" || w.Kind == workload.Job {
		e.note("it never sleeps: %s", cmp.Or(why, "it is a Job"))
	}
	for _, name := range slices.Sorted(maps.Keys(f.nodes)) {
		if len(f.nodes[name].Lacks([]string{exchange.FeatureSleep})) > 0 {
			e.note("the Rekindle of node %s lets no pod sleep, and would start this one cold; upgrade it", name)
			return
		}
	}
}

func (e *Explanation) addSleep(pods []*corev1.Pod) {
	for _, pod := range pods {
		if c := podspec.Condition(pod, reason.ConditionAsleep); c.Reason != "" {
			outcome := reason.Outcome{Reason: reason.Reason(c.Reason), Message: c.Message}
			e.Sleep = append(e.Sleep, Sleep{Pod: pod.Name, Asleep: c.Status == corev1.ConditionTrue, Outcome: outcome})
		}
	}
}
