package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/checkup"
	"github.com/rekindle-dev/rekindle/install/doctor"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

// diagnosis is the doctor's `-o json`.
type diagnosis struct {
	OK     bool          `json:"ok"`
	Checks doctor.Report `json:"checks"`
}

func (n node) doctorCommand() *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use:   "doctor",
		Short: "Check this node and the cluster, and say how to fix what is wrong",
		Long: `Check the kernel, CRIU, containerd, the handler, the NRI connection, the store and the cluster's parts.
Away from a node it checks the cluster alone. It exits with 1 if a check fails.`,
		Example: `  rekindle doctor --self-test
  kubectl rekindle doctor -o json`,
		Args: needs(0, 0),
	})
	selfTest := cmd.Flags().Bool("self-test", false, "also capture and restore a small container")
	only := cmd.Flags().String("only", "", "check only the `part` node, or only cluster")
	cmd.RunE = func(_ *cobra.Command, _ []string) error {
		_, accessErr := cmd.config().ClientConfig()
		_, configErr := os.Stat(n.configPath)
		hasAccess := !clientcmd.IsEmptyConfig(accessErr)
		onNode := *only == "node" || *only == "" && (configErr == nil || !hasAccess || *selfTest)
		switch {
		case *only != "" && *only != "node" && *only != "cluster":
			return fmt.Errorf("--only is %q; use node or cluster", *only)
		case *selfTest && !onNode:
			return errors.New("--self-test tests the node; leave out --only cluster")
		case onNode && os.Geteuid() != 0:
			return errors.New("the node's checks need root; run this as root, or pass --only cluster")
		}
		var report doctor.Report
		if onNode {
			report = checkNode(cmd.Context(), *selfTest)
		}
		if *only != "node" {
			report = append(report, n.checkCluster(cmd, hasAccess, onNode)...)
		}
		ok := report.Err() == nil
		if err := write(cmd.Command, diagnosis{ok, report}, diagnosisTable); err != nil || ok {
			return err
		}
		return errors.New("a check has failed")
	}
	return cmd.Command
}

func checkNode(ctx context.Context, selfTest bool) doctor.Report {
	report := doctor.Node(ctx)
	if selfTest && report.Err() != nil {
		report.Add("self-test", doctor.Skipped.Because("it takes a node that passes its checks"))
	} else if selfTest {
		report.Add("self-test", doctor.SelfTest(ctx))
	}
	return report
}

// checkCluster falls back on the kubelet's credentials.
func (n node) checkCluster(cmd *clusterCommand, hasAccess, onNode bool) (r doctor.Report) {
	cfg, _ := config.Load(n.configPath) // the node's checks report a mistake
	var nodeName string
	if onNode {
		nodeName = cfg.Node()
	}
	if onNode && !hasAccess {
		if _, err := os.Stat(cfg.Kubeconfig); err != nil {
			r.Add("api-server", doctor.Skipped.Because("there is no kubeconfig"))
			return r
		}
		cmd.rules.ExplicitPath = cfg.Kubeconfig
	}
	if cmd.overrides.Timeout == "0" {
		cmd.overrides.Timeout = "20s"
	}
	c, err := cmd.connect()
	if err != nil {
		r.Add("api-server", doctor.Failed(err, "check the kubeconfig"))
		return r
	}
	return checkup.Cluster(cmd.Context(), c, nodeName)
}

func diagnosisTable(w io.Writer, d diagnosis) {
	row(w, "CHECK", "STATUS", "DETAIL")
	for _, c := range d.Checks {
		row(w, c.Name, string(c.Status), c.Message)
		if c.Fix != "" {
			row(w, "", "", "Fix: "+c.Fix)
		}
	}
}

func trialCommand() *cobra.Command {
	return &cobra.Command{
		Use: doctor.TrialCommand + " DIR", Hidden: true, Args: needs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return doctor.Trial(cmd.Context(), args[0]) },
	}
}
