package parts

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/command"
)

// ErrNoKubernetes means that Kubernetes is neither there nor can be installed.
var ErrNoKubernetes = errors.New("no Kubernetes: put micromamba on PATH, or else all of etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubelet and kubectl")

var kubernetesPrograms = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"}

// GetKubernetes returns the paths of a cluster's programs: those on PATH if
// all are there, else conda-forge's.
func GetKubernetes(ctx context.Context) ([]string, error) {
	if paths, err := findKubernetes(""); err == nil {
		return paths, nil
	}
	packages := []string{
		"kubernetes-server=" + kubernetesVersion,
		"kubernetes-node=" + kubernetesVersion,
		"kubernetes-client=" + kubernetesVersion,
		"etcd=" + etcdVersion,
	}
	prefix, err := cache.Entry{
		Name:   "kubernetes",
		Inputs: packages,
		Doing:  "fetching Kubernetes " + kubernetesVersion + " from conda-forge",
		Fill: func(ctx context.Context, draft cache.Draft) error {
			micromamba, err := exec.LookPath("micromamba")
			if err != nil {
				return ErrNoKubernetes
			}
			cmd := command.New(ctx, micromamba, append([]string{
				"create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge",
				"--prefix", filepath.Join(draft.Dir, "conda"),
			}, packages...)...)
			cmd.Env = append(cmd.Environ(), "MAMBA_ROOT_PREFIX="+draft.Scratch, "CONDA_PKGS_DIRS="+draft.Scratch)
			return command.Run(cmd)
		},
	}.Get(ctx)
	if errors.Is(err, ErrNoKubernetes) {
		return nil, ErrNoKubernetes
	}
	if err != nil {
		return nil, err
	}
	return findKubernetes(filepath.Join(prefix, "conda", "bin"))
}

// findKubernetes looks in dir, or on PATH if dir is empty.
func findKubernetes(dir string) ([]string, error) {
	var paths []string
	for _, program := range kubernetesPrograms {
		path, err := exec.LookPath(filepath.Join(dir, program))
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}
