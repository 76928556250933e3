package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

// A clusterCommand works through the API server. It has kubectl's flags for that, and -o.
type clusterCommand struct {
	*cobra.Command
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
	// timeout is zero for a command without that flag.
	timeout timeout
}

// newClusterCommand takes any formats beside table and json.
func newClusterCommand(base *cobra.Command, formats ...string) *clusterCommand {
	cmd := &clusterCommand{Command: base, rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	// Persistent, so that the help lists them apart from the command's own.
	flags := cmd.PersistentFlags()
	clientcmd.BindOverrideFlags(&cmd.overrides, flags, names)
	flags.StringVar(&cmd.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	addOutputFlag(base, formats...)
	cmd.SetUsageTemplate(usageWithKubectlFlags)
	cmd.completeFlags()
	return cmd
}

// runs finishes the command. work gets a connection, and a context that ends with --timeout.
func (cmd *clusterCommand) runs(work func(ctx context.Context, c *kube.Cluster, args []string) error) *cobra.Command {
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		c, err := cmd.connect()
		if err != nil {
			return err
		}
		limit := cmd.timeout.Duration
		if limit == 0 {
			return work(cmd.Context(), c, args)
		}
		ctx, cancel := context.WithTimeoutCause(cmd.Context(), limit, fmt.Errorf("--timeout (%v) ran out", limit))
		defer cancel()
		return work(ctx, c, args)
	}
	return cmd.Command
}

const usageWithKubectlFlags = `Usage:
  {{.UseLine}}

Examples:
{{.Example}}

Flags:
{{.LocalNonPersistentFlags.FlagUsages}}
It also takes kubectl's flags for reaching a cluster, such as -n, --context, --kubeconfig and --as.
`

func (cmd *clusterCommand) config() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(cmd.rules, &cmd.overrides)
}

// namespace is "default" where there is no kubeconfig.
func (cmd *clusterCommand) namespace() string {
	if namespace, _, err := cmd.config().Namespace(); err == nil {
		return namespace
	}
	return cmp.Or(cmd.overrides.Context.Namespace, "default")
}

func (cmd *clusterCommand) connect() (*kube.Cluster, error) {
	config, err := cmd.config().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	}
	if err != nil {
		return nil, err
	}
	return kube.Connect(config, cmd.ErrOrStderr())
}

// find reads the named workloads, or else all in the namespace, or with -A in the cluster.
// They are as admission leaves their pods.
func (cmd *clusterCommand) find(ctx context.Context, c *kube.Cluster, names []string, all bool) ([]workload.WithPods, error) {
	found, err := cmd.read(ctx, c, names, all)
	admit(ctx, c, found)
	return found, err
}

func admit(ctx context.Context, c *kube.Cluster, workloads []workload.WithPods) {
	admissions := map[string]workload.Admission{}
	for i, w := range workloads {
		if _, read := admissions[w.Namespace]; !read {
			admissions[w.Namespace] = workload.ReadAdmission(ctx, c, w.Namespace)
		}
		workloads[i].Workload = w.Admitted(admissions[w.Namespace])
	}
}

func (cmd *clusterCommand) read(ctx context.Context, c *kube.Cluster, names []string, all bool) ([]workload.WithPods, error) {
	switch {
	case all && len(names) > 0:
		return nil, errors.New("-A lists every workload; leave it out, or the names")
	case all:
		return workload.All(ctx, c, "")
	case len(names) == 0:
		return workload.All(ctx, c, cmd.namespace())
	}
	var found []workload.WithPods
	for _, name := range names {
		w, err := workload.Find(ctx, c, name, cmd.namespace())
		if err != nil {
			return nil, err
		}
		withPods, err := w.LoadPods(ctx, c)
		if err != nil {
			return nil, err
		}
		found = append(found, withPods)
	}
	return found, nil
}

// timeout is the value of --timeout.
type timeout struct{ time.Duration }

func (cmd *clusterCommand) addTimeoutFlag() {
	cmd.timeout.Duration = 15 * time.Minute
	cmd.Flags().Var(&cmd.timeout, "timeout", "how long to wait in all")
}

func (t *timeout) Type() string { return "duration" }

func (t *timeout) Set(value string) (err error) {
	t.Duration, err = time.ParseDuration(value)
	if err != nil || t.Duration <= 0 {
		return errors.New("give a time above zero with its unit, such as 90s or 10m")
	}
	return nil
}

// readFile reads a file, or standard input for "-".
func readFile[T any](cmd *cobra.Command, path string, read func(io.Reader) (T, error)) (value T, err error) {
	source := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return value, err
		}
		defer file.Close()
		source = file
	}
	if value, err = read(source); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return value, err
}
