package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/inventory"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// NextPod says how the workload's next pod is going to start. The node alone can be sure, because only it sees every input.
type NextPod struct {
	Warm bool `json:"warm"`
	reason.Outcome
}

// A forecast holds a workload's template against the snapshots that the cluster has.
type forecast struct {
	*Facts
	workload.WithPods
	// hash is the label by which its controller knows the present template, or "".
	hash        string
	restartedAt string
	// unchecked says what could not be read.
	unchecked []string
}

// lookAhead leaves out the next pod if the cluster does not tell enough.
func (f *Facts) lookAhead(ctx context.Context, e *Explanation, w workload.WithPods, containers []selected) {
	if !e.CanRestore && len(e.Obstacles) > 0 {
		e.NextPod = &NextPod{Outcome: e.Obstacles[0].Reason.Because("that is for the obstacles above")}
		return
	}
	if f.stored == nil || len(containers) == 0 {
		return
	}
	ahead := &forecast{Facts: f, WithPods: w, restartedAt: w.RestartedAt(ctx, f.cluster)}
	if w.Object.GetUID() != "" {
		labels, _ := w.PodLabels(ctx, f.cluster) // without the hash, the outline decides
		ahead.hash = podspec.TemplateHash(labels)
	}
	var messages []string
	for _, c := range containers {
		outcome := ahead.startOf(ctx, c).About(c.Name)
		if outcome.Reason != reason.Restored {
			e.NextPod = &NextPod{Outcome: outcome}
			return
		}
		messages = append(messages, outcome.Message)
	}
	e.NextPod = &NextPod{Warm: true, Outcome: reason.Restored.Because("%s", strings.Join(messages, ". "))}
	e.Notes = append(e.Notes, slices.Compact(slices.Sorted(slices.Values(ahead.unchecked)))...)
}

func (f *forecast) startOf(ctx context.Context, c selected) reason.Outcome {
	var misses []reason.Outcome
	var fitting []inventory.Snapshot
	for _, s := range f.stored {
		if s.Namespace != f.Namespace || s.State == inventory.Revoked || !f.isMeantFor(s, c) {
			continue
		}
		if miss := f.missOf(ctx, s, c); miss != nil {
			misses = append(misses, *miss)
		} else {
			fitting = append(fitting, s)
		}
	}
	const ahead = "`kubectl rekindle bake` makes one ahead of time"
	switch {
	case len(fitting) > 0:
		return reason.Restored.Because("snapshot %s fits, %s%s", fitting[0].ID, f.nodesOf(fitting, c), f.ordinalsOf(fitting, c))
	case len(misses) > 0:
		return misses[0].Reason.Because("%s, so it needs a new one; %s", misses[0].Message, ahead)
	}
	return reason.NoSnapshot.Because("the cluster has no snapshot of it yet; %s", ahead)
}

// nodesOf says where the snapshots serve. One that has a node's name in its variables serves only there.
func (f *forecast) nodesOf(fitting []inventory.Snapshot, c selected) string {
	travels := len(c.comparedNodeVariables()) == 0
	var nodes []string
	for _, s := range fitting {
		if s.InRegistry && travels {
			return "and is in the registry"
		}
		for _, stored := range s.Copies {
			if stored.Node != "" && (travels || stored.Registry != string(reason.Fetched)) {
				nodes = append(nodes, stored.Node)
			}
		}
	}
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	where := fmt.Sprintf("on %.300s", cmp.Or(strings.Join(nodes, ", "), "the node that took it"))
	if len(nodes) < len(f.nodes) || f.nodes == nil {
		where += "; on any other node it starts cold"
	}
	return where
}

// ordinalsOf is "" unless each pod needs a snapshot of its own.
func (f *forecast) ordinalsOf(fitting []inventory.Snapshot, c selected) string {
	if f.Kind != workload.StatefulSet || c.choice.Settings.Allows(settings.SharedHostname) || c.choice.Request.RestoreFrom != nil {
		return ""
	}
	var pods []string
	for _, s := range fitting {
		pods = append(pods, s.Pod)
	}
	pods = slices.Compact(slices.Sorted(slices.Values(pods)))
	return fmt.Sprintf(". That holds for %.300s; any other ordinal starts cold", strings.Join(pods, ", "))
}

func (f *forecast) isMeantFor(s inventory.Snapshot, c selected) bool {
	if source := c.choice.Request.RestoreFrom; source != nil && s.Name == source.Name {
		return s.Container == cmp.Or(source.Container, c.Name)
	}
	related := s.Workload == f.String() || s.Copies[0].Outline == c.Outline() || len(f.podsOf(s)) > 0
	return related && s.Automatic && s.Container == c.Name && c.choice.Request.Mode == settings.ModeAuto
}

// podsOf returns the present pods that were captured in a snapshot, or restored from it.
func (f *forecast) podsOf(s inventory.Snapshot) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(f.Pods), func(pod *corev1.Pod) bool {
		return !exchange.Report(string(pod.UID), pod.Annotations).Mentions(s.ID)
	})
}

// missOf returns nil if nothing is known to keep the next pod from restoring the snapshot.
func (f *forecast) missOf(ctx context.Context, s inventory.Snapshot, c selected) *reason.Outcome {
	differs := func(what string) *reason.Outcome {
		return new(reason.SnapshotMismatch.Because("%s since snapshot %s was taken", what, s.ID))
	}
	stored := s.Copies[0]
	source := c.choice.Request.RestoreFrom
	byName := source != nil && s.Name == source.Name
	ofThisTemplate := byName || f.hash != "" && stored.TemplateHash == f.hash
	lastFit := stored.Started.Time
	for _, pod := range f.podsOf(s) {
		ofThisTemplate = ofThisTemplate || f.Kind == workload.Pod || f.hash != "" && podspec.TemplateHash(pod.Labels) == f.hash
		if pod.CreationTimestamp.After(lastFit) {
			lastFit = pod.CreationTimestamp.Time
		}
	}
	switch {
	case s.State == snapshot.PastMaxAge:
		return new(reason.SnapshotExpired.Because("snapshot %s is older than maxAge", s.ID))
	case s.State != snapshot.Usable:
		return new(reason.SnapshotQuarantined.Because("snapshot %s has the state %.32s", s.ID, s.State))
	case !ofThisTemplate && stored.Outline != c.Outline():
		return differs("the pod template has changed")
	case !ofThisTemplate && !stored.Baked && stored.RestartedAt != f.restartedAt:
		return differs("the workload has had a rollout restart")
	}
	if changed := f.changedSource(ctx, c, lastFit); changed != "" {
		return differs(changed)
	}
	if added := f.addedService(ctx, lastFit); added != "" && !byName {
		return differs(added)
	}
	return nil
}
