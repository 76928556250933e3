package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/explain"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

func explainCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "explain [WORKLOAD...]",
		Short: "Say whether workloads can start warm, and what stands in the way",
		Long: `Say whether workloads can be captured and restored, with every obstacle and cost, and a patch that lifts them.
Say how the last pod of each started, and how the next is going to. It changes nothing, and -f works without a cluster.`,
		Example: `  kubectl rekindle explain deployment/web
  helm template ./chart | kubectl rekindle explain -f -
  kubectl rekindle explain deployment/web -o patch > patch.yaml
  kubectl rekindle explain -A -o json`,
	}, "patch")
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
			explanations[i] = facts.Explain(cmd.Context(), w)
		}
		if cmd.Flag("output").Value.String() == "patch" {
			return writePatch(cmd.OutOrStdout(), explanations)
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
		if facts.Answers() {
			admit(cmd.Context(), c, workloads)
		}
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
