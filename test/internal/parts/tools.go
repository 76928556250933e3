package parts

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/checkout"
	"github.com/rekindle-dev/rekindle/test/internal/command"
)

// GetTools returns a folder with every tool of test/tools/go.mod: containerd,
// its shim, ctr, checkpointctl and the CNI plugins.
func GetTools(ctx context.Context) (string, error) {
	return buildTools(ctx, "test/tools", "containerd, checkpointctl and the CNI plugins")
}

// GetContainerd returns a folder with containerd, its shim and ctr, of an older line such as "1.7", or else the newest.
func GetContainerd(ctx context.Context, line string) (string, error) {
	if line == "" {
		return GetTools(ctx)
	}
	return buildTools(ctx, "test/tools/containerd-"+line, "containerd "+line)
}

func buildTools(ctx context.Context, folder, what string) (string, error) {
	root, err := checkout.Root()
	if err != nil {
		return "", err
	}
	module := filepath.Join(root, folder)
	requirements, err := os.ReadFile(filepath.Join(module, "go.mod"))
	if err != nil {
		return "", fmt.Errorf("%s is not among the modules under test/tools: %w", what, err)
	}
	args := []string{"-tags=no_btrfs", "tool"}
	return cache.Entry{
		Name:   filepath.Base(folder),
		Inputs: append([]string{string(requirements)}, args...),
		Doing:  "building " + what + ", which takes minutes once",
		Fill: func(ctx context.Context, draft cache.Draft) error {
			return command.Run(checkout.GoBuild(ctx, module, draft.Dir, draft.Scratch, args...))
		},
	}.Get(ctx)
}
