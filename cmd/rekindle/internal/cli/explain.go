package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/explain"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [WORKLOAD...]",
		Short: "Say whether workloads can start warm, and what stands in the way",
		Long: `Say whether workloads can be captured and restored, what stands in the way, and why the last pod
of each started cold. It changes nothing, and -f works without a cluster.`,
		Example: `  kubectl rekindle explain deployment/web
  helm template ./chart | kubectl rekindle explain -f -
  kubectl rekindle explain -A -o json`,
	}
	a, output, files, all := accessFlags(cmd), outputFlag(cmd), manifestFlag(cmd), allNamespacesFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("filename", "all-namespaces")
	cmd.ValidArgsFunction = a.completeWorkloads(append(scalable, workload.CronJob)...)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var workloads []workload.WithPods
		var facts *explain.Facts
		if len(*files) > 0 {
			workloads, facts, err = a.explainManifests(cmd, *files, args)
		} else {
			workloads, facts, err = a.explainLive(cmd, args, *all)
		}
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
		return write(cmd, output, explanations, writeExplanations)
	}
	return cmd
}

func (a *access) explainLive(cmd *cobra.Command, names []string, all bool) ([]workload.WithPods, *explain.Facts, error) {
	c, err := a.connect(cmd)
	if err != nil {
		return nil, nil, err
	}
	workloads, err := a.find(cmd.Context(), c, names, all)
	if err != nil {
		return nil, nil, err
	}
	return workloads, explain.Gather(cmd.Context(), c, commonNamespace(workloads)), nil
}

func (a *access) explainManifests(cmd *cobra.Command, paths, names []string) (workloads []workload.WithPods, facts *explain.Facts, err error) {
	declared, others, err := a.readManifests(cmd, paths, names)
	if err != nil {
		return nil, nil, err
	}
	for _, w := range declared {
		workloads = append(workloads, workload.WithPods{Workload: w})
	}
	if a.overrides.Timeout == "0" {
		a.overrides.Timeout = "5s" // the cluster only adds to the answer
	}
	if c, err := a.connect(cmd); err == nil {
		facts = explain.Gather(cmd.Context(), c, commonNamespace(workloads))
	} else {
		facts = &explain.Facts{Unknown: []string{"only the manifests were checked: " + err.Error()}}
	}
	for _, object := range others {
		facts.Assume(object)
	}
	return workloads, facts, nil
}

// commonNamespace is "" for workloads in several.
func commonNamespace(workloads []workload.WithPods) (namespace string) {
	for _, w := range workloads {
		if namespace = cmp.Or(namespace, w.Namespace); namespace != w.Namespace {
			return ""
		}
	}
	return namespace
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
		writeLastPod(w, e.LastPod)
	}
}

func writeLastPod(w io.Writer, pod *explain.LastPod) {
	switch {
	case pod == nil:
	case pod.Restored, pod.Start.Reason == reason.Pending:
		row(w, fmt.Sprintf("  Its last pod, %s: %s", pod.Name, pod.Start.Message))
	default:
		row(w, fmt.Sprintf("  Its last pod, %s, started cold on %s. %s: %s", pod.Name, pod.Node, pod.Start.Reason, pod.Start.Message))
		if pod.Capture != pod.Start {
			row(w, fmt.Sprintf("  Its capture: %s: %s", pod.Capture.Reason, pod.Capture.Message))
		}
	}
}
