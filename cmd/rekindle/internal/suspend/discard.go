package suspend

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// Discard is what a workload loses at zero. Its fields are part of the commands' JSON.
type Discard struct {
	// Pods lose their memory and their writable layers.
	Pods []string `json:"pods"`
	// Volumes are the emptyDirs and the ephemeral volumes, which go with their pods.
	Volumes []string `json:"volumes"`
	Message string   `json:"message"`
}

// Discards has an entry for each workload that had pods to lose.
type Discards map[workload.Ref]*Discard

// discardOf returns nil for a workload with no pod that runs, other than those that keep their state.
func discardOf(w workload.WithPods, stored []snapshot.Stored) *Discard {
	d := &Discard{Volumes: []string{}}
	for _, pod := range w.Pods {
		if podspec.Ended(pod) || willKeep(pod) {
			continue
		}
		d.Pods = append(d.Pods, pod.Name)
		for _, v := range pod.Spec.Volumes {
			goesWithPod := v.EmptyDir != nil || v.Ephemeral != nil
			if goesWithPod && !slices.Contains(d.Volumes, v.Name) {
				d.Volumes = append(d.Volumes, v.Name)
			}
		}
	}
	if len(d.Pods) == 0 {
		return nil
	}
	slices.Sort(d.Pods)
	slices.Sort(d.Volumes)

	pods := fmt.Sprintf("its %d pods have", len(d.Pods))
	if len(d.Pods) == 1 {
		pods = "its pod has"
	}
	places := "in memory and in the writable layer"
	if len(d.Volumes) > 0 {
		places = fmt.Sprintf("in memory, in the writable layer and in emptyDir or ephemeral volumes (%s)",
			strings.Join(d.Volumes, ", "))
	}
	afterwards := "resume starts new pods, which do not continue from there"
	if len(stored) > 0 && stored[0].Name != "" {
		afterwards = fmt.Sprintf("a new pod that restores the snapshot %s has only what was there at its capture", stored[0].Name)
	}
	d.Message = fmt.Sprintf("this discards what %s gathered %s; %s", pods, places, afterwards)
	return d
}
