package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/explain"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

func writeExplanations(w io.Writer, explanations []explain.Explanation) {
	for i, e := range explanations {
		if i > 0 {
			row(w)
		}
		verdict := "cannot be captured or restored"
		switch {
		case e.OnlySleeps && len(e.Obstacles) == 0:
			verdict = "asks for no snapshot"
		case e.CanCapture && e.CanRestore:
			verdict = "can be captured and restored"
		case e.CanCapture:
			verdict = "can be captured, but not restored"
		case e.CanRestore:
			verdict = "can be restored, but not captured"
		}
		row(w, fmt.Sprintf("%s in %s %s", e.Ref, e.Namespace, verdict))
		for _, obstacle := range e.Obstacles {
			row(w, fmt.Sprintf("  %s: %s", obstacle.Reason, obstacle.Message))
		}
		for _, note := range e.Notes {
			row(w, "  Note: "+note)
		}
		if e.LastPod != nil {
			writeLastPod(w, e.LastPod)
		}
		writeSleep(w, e.Sleep)
		if next := e.NextPod; next != nil && next.Warm {
			row(w, "  Its next pod starts warm: "+next.Message)
		} else if next != nil && e.CanRestore {
			row(w, fmt.Sprintf("  Its next pod starts cold. %s: %s", next.Reason, next.Message))
		}
		writePatches(w, e)
	}
}

func writeSleep(w io.Writer, pods []explain.Sleep) {
	for _, pod := range pods {
		if pod.Asleep {
			row(w, fmt.Sprintf("  Pod %s: %s", pod.Pod, pod.Message))
		} else {
			row(w, fmt.Sprintf("  Pod %s is awake. %s: %s", pod.Pod, pod.Reason, pod.Message))
		}
	}
}

func writePatches(w io.Writer, e explain.Explanation) {
	how := fmt.Sprintf("for `kubectl patch %s -n %s --patch-file FILE`, or for the chart's values", e.Ref, e.Namespace)
	if e.Kind == workload.Pod || e.Kind == workload.Job {
		how = "for its manifest" // which cannot be changed once it is applied
	}
	needed := "  These changes lift every obstacle above. Make them only if what they say is true of it:"
	if !e.PatchSuffices {
		needed = "  These changes lift some obstacles. The others need a change to the workload itself:"
	}
	writeChanges(w, e, true, needed, "  The patch, "+how+":", e.Patch)
	writeChanges(w, e, false, "  These may be needed too, or save time. Take those that are true of it:",
		"  The patch with all changes, "+how+":", e.FullPatch)
}

func writeChanges(w io.Writer, e explain.Explanation, needed bool, heading, patchHeading, patch string) {
	if patch == "" {
		return
	}
	row(w)
	row(w, heading)
	for _, change := range e.Changes {
		if change.Needed == needed && change.Container != "" {
			row(w, fmt.Sprintf("    %s in container %q: %s", change.Setting, change.Container, change.Means))
		} else if change.Needed == needed {
			row(w, fmt.Sprintf("    %s: %s", change.Setting, change.Means))
		}
	}
	row(w, patchHeading)
	for line := range strings.Lines(patch) {
		row(w, "    "+strings.TrimSuffix(line, "\n"))
	}
}

func writeLastPod(w io.Writer, pod *explain.LastPod) {
	if pod.Restored || pod.Start.Reason == reason.Pending {
		row(w, fmt.Sprintf("  Its last pod, %s: %s", pod.Name, pod.Start.Message))
		return
	}
	row(w, fmt.Sprintf("  Its last pod, %s, started cold on %s. %s: %s", pod.Name, pod.Node, pod.Start.Reason, pod.Start.Message))
	if pod.Capture != pod.Start {
		row(w, fmt.Sprintf("  Its capture: %s: %s", pod.Capture.Reason, pod.Capture.Message))
	}
}

// writePatch prints the needed changes alone. A patch with none changes nothing.
func writePatch(w io.Writer, explanations []explain.Explanation) error {
	if len(explanations) != 1 {
		return fmt.Errorf("-o patch is for one workload, and there are %d; name one, as in deployment/web", len(explanations))
	}
	_, err := io.WriteString(w, cmp.Or(explanations[0].Patch, "{}\n"))
	return err
}
