package parts

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/command"
)

// fromConda returns the paths of programs: those on PATH if all are there, else those of conda-forge's packages.
func fromConda(ctx context.Context, name string, programs []string, packages ...string) ([]string, error) {
	if paths, err := findPrograms("", programs); err == nil {
		return paths, nil
	}
	prefix, err := cache.Entry{
		Name:   name,
		Inputs: packages,
		Doing:  "fetching " + name + " from conda-forge",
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
	return findPrograms(filepath.Join(prefix, "conda", "bin"), programs)
}

// findPrograms looks in dir, or on PATH if dir is empty.
func findPrograms(dir string, programs []string) (paths []string, err error) {
	for _, program := range programs {
		path, err := exec.LookPath(filepath.Join(dir, program))
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}
