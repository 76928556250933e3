package lane

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/rekindle-dev/rekindle/test/internal/cluster"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
)

// environ is this process's environment, fitted to a machine that reaches nothing outside.
func environ(m machine.Machine, lane Lane) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "CONTAINERD_") || name == "KUBECONFIG"
	})
	env = append(env, "PATH="+m.Bin("")+":"+os.Getenv("PATH"), "GOPROXY=off", "CONTAINERD_NAMESPACE=k8s.io")
	if lane != "" && lane.hasKubernetes() {
		env = append(env, "KUBECONFIG="+cluster.AdminKubeconfig, "KUBECACHEDIR=/run/kubectl")
	}
	return env
}

// enterAttached starts cmd inside, on this process's standard streams.
func enterAttached(m machine.Machine, cmd *exec.Cmd, extraEnv ...string) error {
	cmd.Env = append(environ(m, Of(m)), extraEnv...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return m.Enter(cmd)
}

// exitCode waits for cmd, and reports a signal as a shell would.
func exitCode(cmd *exec.Cmd) (int, error) {
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
