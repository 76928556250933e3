package kube

import (
	"maps"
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
	byName = map[string]Report{}
	for _, r := range slices.SortedFunc(slices.Values(reports), func(a, b Report) int { return a.Created.Compare(b.Created) }) {
		byName[r.Container] = r
		newest = r
	}
	return newest, byName
}

// podReport says to programs what the conditions say to people.
func podReport(uid types.UID, reports []Report) exchange.PodReport {
	newest, byName := current(reports)
	report := exchange.PodReport{PodUID: string(uid), Selected: newest.Selected, Containers: map[string]exchange.ContainerReport{}}
	for name, r := range byName {
		if r.Detail.Snapshot != nil || len(r.Detail.Answers)+len(r.Detail.Obstacles) > 0 || r.Detail.FirstStart != nil {
			report.Containers[name] = r.Detail
		}
	}
	return report
}

// keepFirstStarts carries over what an earlier container or daemon has timed.
func keepFirstStarts(report, earlier exchange.PodReport) {
	for _, name := range report.Selected {
		if c := report.Containers[name]; c.FirstStart == nil && earlier.Containers[name].FirstStart != nil {
			c.FirstStart = earlier.Containers[name].FirstStart
			report.Containers[name] = c
		}
	}
}

// conditions sums up the reports of a pod's containers.
func conditions(reports []Report) []corev1.PodCondition {
	newest, byName := current(reports)
	var captures, restores, freezes, troubles []reason.Outcome
	for _, name := range newest.Selected {
		r, started := byName[name]
		if !started {
			r = Report{Restore: NotStarted(), Capture: NotStarted()}
		}
		freeze := reason.FreezeAhead.Because("it may yet be frozen for a capture")
		if r.Settled {
			freeze = reason.NoFreezeAhead.Because("no freeze lies ahead")
		}
		captures = append(captures, r.Capture.About(name))
		restores = append(restores, r.Restore.About(name))
		freezes = append(freezes, freeze.About(name))
		troubles = append(troubles, troubleOf(r).About(name))
	}
	keep := keepOf(byName)
	if eventType(keep.Reason) == corev1.EventTypeWarning {
		troubles = append(troubles, keep)
	}
	all := []corev1.PodCondition{
		sumUp(reason.ConditionCheckpointed, reason.Captured, captures),
		sumUp(reason.ConditionRestored, reason.Restored, restores),
		sumUp(reason.ConditionSettled, reason.NoFreezeAhead, freezes),
		sumUp(reason.ConditionHealthy, reason.AsExpected, troubles),
	}
	switch keep.Reason {
	case "":
		return all
	case reason.Kept:
		return append(all, sumUp(reason.ConditionKeepsState, reason.Kept, []reason.Outcome{keep}))
	}
	return append(all, sumUp(reason.ConditionKeepsState, reason.WillKeep, []reason.Outcome{keep}))
}

// keepOf is zero for a pod that does not keep its state. One container's obstacle is the whole pod's.
func keepOf(byName map[string]Report) (keep reason.Outcome) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		r := byName[name]
		if r.Stopping {
			return r.Keep
		}
		if keep.Reason == "" || keep.Reason == reason.WillKeep && r.Keep.Reason != "" {
			keep = r.Keep
		}
	}
	return keep
}

// troubleOf returns what is worth a warning. A source is not restored and a clone is not captured, and neither is a fault.
func troubleOf(r Report) reason.Outcome {
	for _, outcome := range []reason.Outcome{r.Restore, r.Capture, r.Push} {
		if eventType(outcome.Reason) == corev1.EventTypeWarning {
			return outcome
		}
	}
	switch {
	case r.Restore.Reason == reason.Restored:
		return reason.AsExpected.Because("it is a clone")
	case r.Capture.Reason == reason.Captured:
		return reason.AsExpected.Because("it started cold, and is the source of a snapshot")
	}
	return reason.AsExpected.Because("nothing has gone wrong")
}

// NotStarted is the outcome of a container that has yet to start.
func NotStarted() reason.Outcome { return reason.Pending.Because("it has not started yet") }

// sumUp is True if every outcome has the wanted reason. Otherwise it has the first other reason, Pending last.
func sumUp(kind corev1.PodConditionType, wanted reason.Reason, outcomes []reason.Outcome) corev1.PodCondition {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, Reason: string(wanted)}
	others := slices.DeleteFunc(slices.Clone(outcomes), func(o reason.Outcome) bool { return o.Reason == wanted })
	if len(others) > 0 {
		first := slices.IndexFunc(others, func(o reason.Outcome) bool { return o.Reason != reason.Pending })
		condition.Status = corev1.ConditionFalse
		condition.Reason = string(others[max(first, 0)].Reason)
		outcomes = others
	}
	var messages []string
	for _, outcome := range slices.Compact(outcomes) { // a mistake in the annotations is the outcome of each container
		messages = append(messages, outcome.Message)
	}
	condition.Message = clip(strings.Join(messages, ". "))
	return condition
}

func clip(message string) string {
	return strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")
}
