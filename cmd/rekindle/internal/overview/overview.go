// Package overview sums up what Rekindle has done for each workload.
package overview

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/inventory"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/suspend"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// Summary is about one workload and its present pods. Its fields are part of the commands' JSON.
type Summary struct {
	workload.Ref
	State        suspend.State `json:"state"`
	Replicas     int32         `json:"replicas"`
	Ready        int32         `json:"ready"`
	Restored     int           `json:"restored"`
	Cold         int           `json:"cold"`
	SecondsSaved float64       `json:"secondsSaved"`
	// Estimated is set if some clone had no cold start to be held against.
	Estimated bool `json:"estimated"`
	// ColdSeconds is the median cold start's time from creation to Ready, if one is known.
	ColdSeconds *float64          `json:"coldSeconds,omitempty"`
	Snapshots   []snapshot.Stored `json:"snapshots"`
}

// Concerns reports whether Rekindle has anything to do with a workload.
func Concerns(w workload.Workload) bool {
	_, suspended := w.Object.GetAnnotations()[suspend.Key]
	return suspended || w.OptedIn()
}

// Summarize picks the workload's own from the PodSnapshots, and from what the nodes have. stored is nil if that is not known.
func Summarize(w workload.WithPods, named []v1alpha1.PodSnapshot, stored []inventory.Snapshot) Summary {
	s := Summary{Ref: w.Ref, State: suspend.StateOf(w), Replicas: w.Replicas, Ready: w.Ready, Snapshots: []snapshot.Stored{}}
	if record := suspend.Current(w.Workload); record != nil {
		s.add(record.Snapshots...)
	}
	clones, cold := sortPods(w.Pods)
	s.Restored, s.Cold = len(clones), len(cold)
	started := slices.Concat(clones, cold)
	s.addTimeSaved(started, stored)
	for _, pod := range started {
		s.addReported(pod)
	}
	request, _ := settings.Parse(w.Template.Annotations) // `explain` tells of a mistake
	for i, ps := range named {
		if ps.Namespace != w.Namespace {
			continue
		}
		restores := request.RestoreFrom != nil && request.RestoreFrom.Name == ps.Name
		if restores || slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return pod.UID == ps.Status.PodUID }) {
			s.add(snapshot.Of(&named[i])...)
		}
	}
	if stored != nil {
		s.replaceByCopies(w, request, stored)
	}
	return s
}

// sortPods leaves out those that are going, or have yet to start.
func sortPods(pods []*corev1.Pod) (clones, cold []*corev1.Pod) {
	for _, pod := range pods {
		restored := podspec.Condition(pod, reason.ConditionRestored)
		switch {
		case pod.DeletionTimestamp != nil:
		case restored.Status == corev1.ConditionTrue:
			clones = append(clones, pod)
		case pod.Status.Phase != corev1.PodPending && restored.Reason != string(reason.Pending):
			cold = append(cold, pod)
		}
	}
	return clones, cold
}

func (s *Summary) addReported(pod *corev1.Pod) {
	report := reportOf(pod)
	for _, name := range slices.Sorted(maps.Keys(report.Containers)) {
		if reported := report.Containers[name].Snapshot; reported != nil {
			s.add(snapshot.On(pod.Spec.NodeName, *reported))
		}
	}
}

// replaceByCopies goes by what the nodes have now, of the snapshots that were made of the workload or that it uses.
func (s *Summary) replaceByCopies(w workload.WithPods, request settings.Pod, all []inventory.Snapshot) {
	used := s.Snapshots
	s.Snapshots = []snapshot.Stored{}
	for _, one := range all {
		isUsed := slices.ContainsFunc(used, func(known snapshot.Stored) bool { return known.ID == one.ID })
		isNamed := request.RestoreFrom != nil && request.RestoreFrom.Name == one.Name
		if one.Namespace != w.Namespace || one.Workload != w.String() && !isUsed && !isNamed {
			continue
		}
		if len(one.Nodes) == 0 {
			s.add(snapshot.Stored{ID: one.ID, Name: one.Name, Container: one.Container, Bytes: one.Bytes, Registry: reason.Pushed})
		}
		for _, c := range one.Copies {
			if c.Node != "" {
				s.add(snapshot.Stored{
					ID: c.ID, Name: c.Name, Container: c.Container, Node: c.Node, Bytes: c.Bytes, Registry: reason.Reason(c.Registry),
				})
			}
		}
	}
}

func (s *Summary) add(stored ...snapshot.Stored) {
	for _, one := range stored {
		same := func(known snapshot.Stored) bool { return known.ID == one.ID && known.Node == one.Node }
		if !slices.ContainsFunc(s.Snapshots, same) {
			s.Snapshots = append(s.Snapshots, one)
		}
	}
}
