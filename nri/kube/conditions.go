package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// maxMessage is the most that the API takes for an event.
const maxMessage = 1024

// current picks the newest of a pod's reports, of which there is at least one, and the newest for each name.
func current(reports []Report) (newest Report, byName map[string]Report) {
	newest, byName = reports[0], map[string]Report{}
	for _, r := range reports {
		if r.Created.After(newest.Created) {
			newest = r
		}
		if earlier, ok := byName[r.Container]; !ok || r.Created.After(earlier.Created) {
			byName[r.Container] = r
		}
	}
	return newest, byName
}

// podReport is conditions for programs.
func podReport(uid types.UID, reports []Report) exchange.PodReport {
	newest, byName := current(reports)
	report := exchange.PodReport{PodUID: string(uid), Selected: newest.Selected, Containers: map[string]exchange.ContainerReport{}}
	for name, r := range byName {
		if r.Detail.Snapshot != nil || len(r.Detail.Answers) > 0 {
			report.Containers[name] = r.Detail
		}
	}
	return report
}

// conditions sums up the reports of a pod's containers.
func conditions(reports []Report) []corev1.PodCondition {
	newest, byName := current(reports)
	selected := make([]Report, len(newest.Selected))
	for i, name := range newest.Selected {
		var ok bool
		if selected[i], ok = byName[name]; !ok {
			selected[i] = Report{Container: name, Restore: NotStarted(), Capture: NotStarted()}
		}
	}
	return []corev1.PodCondition{
		sumUp(reason.ConditionCheckpointed, reason.Captured, selected, func(r Report) reason.Outcome { return r.Capture }),
		sumUp(reason.ConditionRestored, reason.Restored, selected, func(r Report) reason.Outcome { return r.Restore }),
		sumUp(reason.ConditionSettled, reason.NoFreezeAhead, selected, func(r Report) reason.Outcome {
			if r.Settled {
				return reason.NoFreezeAhead.Because("no freeze lies ahead")
			}
			return reason.FreezeAhead.Because("it may yet be frozen for a capture")
		}),
	}
}

// NotStarted is the outcome of a container that has yet to start.
func NotStarted() reason.Outcome { return reason.Pending.Because("it has not started yet") }

// sumUp is True if every container has the wanted reason. Otherwise it speaks of those that do not.
func sumUp(kind corev1.PodConditionType, wanted reason.Reason, reports []Report, outcomeOf func(Report) reason.Outcome) corev1.PodCondition {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, Reason: string(wanted)}
	var good, bad []string
	for _, r := range reports {
		outcome := outcomeOf(r)
		if outcome.Reason == wanted {
			good = append(good, outcome.About(r.Container).Message)
			continue
		}
		if len(bad) == 0 || condition.Reason == string(reason.Pending) {
			condition.Status, condition.Reason = corev1.ConditionFalse, string(outcome.Reason)
		}
		bad = append(bad, outcome.About(r.Container).Message)
	}
	if len(bad) > 0 {
		good = bad
	}
	// A mistake in the annotations is the outcome of each container.
	condition.Message = clip(strings.Join(slices.Compact(good), ". "))
	return condition
}

func clip(message string) string {
	return strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")
}
