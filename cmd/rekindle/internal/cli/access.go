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

// access holds kubectl's flags for one command.
type access struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

func accessFlags(cmd *cobra.Command) *access {
	a := &access{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	// Persistent, so that the help lists them apart from the command's own.
	flags := cmd.PersistentFlags()
	clientcmd.BindOverrideFlags(&a.overrides, flags, names)
	flags.StringVar(&a.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	cmd.SetUsageTemplate(usageWithKubectlFlags)
	a.completeFlags(cmd)
	return a
}

const usageWithKubectlFlags = `Usage:
  {{.UseLine}}

Examples:
{{.Example}}

Flags:
{{.LocalNonPersistentFlags.FlagUsages}}
It also takes kubectl's flags for reaching a cluster, such as -n, --context, --kubeconfig and --as.
`

func (a *access) config() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(a.rules, &a.overrides)
}

// namespace is "default" where there is no kubeconfig.
func (a *access) namespace() string {
	if namespace, _, err := a.config().Namespace(); err == nil {
		return namespace
	}
	return cmp.Or(a.overrides.Context.Namespace, "default")
}

// scope is the namespace to list, which is "" for all.
func (a *access) scope(all bool) string {
	if all {
		return ""
	}
	return a.namespace()
}

func (a *access) connect(cmd *cobra.Command) (*kube.Cluster, error) {
	config, err := a.config().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
	} else if err != nil {
		return nil, err
	}
	return kube.Connect(config, cmd.ErrOrStderr())
}

func (a *access) get(ctx context.Context, c *kube.Cluster, name string) (workload.Workload, error) {
	ref, err := workload.ParseRef(name, a.namespace())
	if err != nil {
		return workload.Workload{}, err
	}
	return workload.Get(ctx, c, ref)
}

// find reads the named workloads, or else all that are in scope.
func (a *access) find(ctx context.Context, c *kube.Cluster, names []string, all bool) (found []workload.WithPods, err error) {
	if len(names) == 0 {
		return workload.All(ctx, c, a.scope(all))
	} else if all {
		return nil, errors.New("-A lists every workload; leave it out, or the names")
	}
	found = make([]workload.WithPods, len(names))
	for i, name := range names {
		w, err := a.get(ctx, c, name)
		if err == nil {
			found[i], err = w.LoadPods(ctx, c)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// timeout is the value of --timeout.
type timeout struct{ time.Duration }

func timeoutFlag(cmd *cobra.Command) *timeout {
	t := &timeout{15 * time.Minute}
	cmd.Flags().Var(t, "timeout", "how long to wait in all")
	return t
}

func (t *timeout) Type() string { return "duration" }

func (t *timeout) Set(value string) (err error) {
	if t.Duration, err = time.ParseDuration(value); err != nil || t.Duration <= 0 {
		return errors.New("give a time above zero with its unit, such as 90s or 10m")
	}
	return nil
}

func (t *timeout) context(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(cmd.Context(), t.Duration, fmt.Errorf("--timeout (%v) ran out", t.Duration))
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
