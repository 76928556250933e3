package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/explain"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

func explainCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "explain [WORKLOAD...]",
		Short: "Say whether workloads can start warm, and what stands in the way",
		Long: `Say whether workloads can be captured and restored, what stands in the way, and why the last pod
of each started cold. It changes nothing, and -f works without a cluster.`,
		Example: `  kubectl rekindle explain deployment/web
  helm template ./chart | kubectl rekindle explain -f -
  kubectl rekindle explain -A -o json`,
	})
	files := manifestFlag(cmd)
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "cover every namespace")
	cmd.MarkFlagsMutuallyExclusive("filename", "all-namespaces")
	cmd.ValidArgsFunction = cmd.completeWorkloads(withTemplates)

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		workloads, facts, err := cmd.gather(*files, args, *all)
		if err != nil {
			return err
		}
		for _, unknown := range facts.Unknown {
			cmd.PrintErrln(kube.Plain(unknown))
		}
		explanations := make([]explain.Explanation, len(workloads))
		for i, w := range workloads {
			explanations[i] = facts.Explain(w)
		}
		if len(explanations) == 0 {
			cmd.PrintErrln("there is no workload here")
		}
		return write(cmd.Command, explanations, writeExplanations)
	}
	return cmd.Command
}

// gather reads the workloads from the manifests if there are any, and else from the cluster.
func (cmd *clusterCommand) gather(paths, names []string, all bool) ([]workload.WithPods, *explain.Facts, error) {
	if len(paths) > 0 {
		return cmd.gatherManifests(paths, names)
	}
	c, err := cmd.connect()
	if err != nil {
		return nil, nil, err
	}
	workloads, err := cmd.find(cmd.Context(), c, names, all)
	if err != nil {
		return nil, nil, err
	}
	return workloads, explain.Gather(cmd.Context(), c, commonNamespace(workloads)), nil
}

func (cmd *clusterCommand) gatherManifests(paths, names []string) ([]workload.WithPods, *explain.Facts, error) {
	declared, others, err := cmd.readManifests(paths, names)
	if err != nil {
		return nil, nil, err
	}
	var workloads []workload.WithPods
	for _, w := range declared {
		workloads = append(workloads, workload.WithPods{Workload: w})
	}
	if cmd.overrides.Timeout == "0" {
		cmd.overrides.Timeout = "5s" // the cluster only adds to the answer
	}
	facts := &explain.Facts{}
	if c, err := cmd.connect(); err != nil {
		facts.Unknown = []string{"only the manifests were checked: " + err.Error()}
	} else {
		facts = explain.Gather(cmd.Context(), c, commonNamespace(workloads))
	}
	for _, object := range others {
		facts.Assume(object)
	}
	return workloads, facts, nil
}

// commonNamespace is "" for workloads in several.
func commonNamespace(workloads []workload.WithPods) string {
	elsewhere := func(w workload.WithPods) bool { return w.Namespace != workloads[0].Namespace }
	if len(workloads) == 0 || slices.ContainsFunc(workloads, elsewhere) {
		return ""
	}
	return workloads[0].Namespace
}

func writeExplanations(w io.Writer, explanations []explain.Explanation) {
	for i, e := range explanations {
		if i > 0 {
			row(w)
		}
		verdict := "cannot be captured or restored"
		switch {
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
