// Package checkout finds the source tree and builds programs from it.
package checkout

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/progress"
)

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "tools", "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this from inside a checkout of Rekindle")
}

// GoBuild returns a command that builds static programs into the folder out.
// Its temporary files go to scratch, where a killed build's can be found.
func GoBuild(ctx context.Context, module, out, scratch string, args ...string) *exec.Cmd {
	cmd := command.New(ctx, "go", append([]string{"build", "-trimpath", "-o", out + "/"}, args...)...)
	cmd.Dir = module
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOTMPDIR="+scratch)
	return cmd
}

// A Target is main packages, given relative to the root.
type Target struct {
	Packages, Flags []string
	// Arch is empty for the machine's own.
	Arch string
}

// Build builds the target, and lends its folder to use. The folder is kept, so
// that Go links only what has changed.
func Build(ctx context.Context, what string, target Target, use func(dir string) error) error {
	root, err := Root()
	if err != nil {
		return err
	}
	name := what + "-" + cache.Key(root, target.Arch)
	unlock, err := cache.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	out, err := cache.Dir(filepath.Join("builds", name))
	if err != nil {
		return err
	}
	scratch := filepath.Join(out, ".scratch")
	if err := os.MkdirAll(scratch, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	defer progress.IfSlow("building the " + what)()
	cmd := GoBuild(ctx, root, out, scratch, slices.Concat(target.Flags, target.Packages)...)
	cmd.Env = append(cmd.Env, "GOARCH="+target.Arch)
	if err := command.Run(cmd); err != nil {
		return err
	}
	return use(out)
}
