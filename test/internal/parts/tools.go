package parts

import (
	"context"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/checkout"
	"github.com/rekindle-dev/rekindle/test/internal/command"
)

// GetTools returns a folder with every tool of test/tools/go.mod: containerd,
// its shim, ctr, checkpointctl and the CNI plugins.
func GetTools(ctx context.Context) (string, error) {
	root, err := checkout.Root()
	if err != nil {
		return "", err
	}
	module := filepath.Join(root, "test", "tools")
	requirements, err := os.ReadFile(filepath.Join(module, "go.mod"))
	if err != nil {
		return "", err
	}
	args := []string{"-tags=no_btrfs", "tool"}
	return cache.Entry{
		Name:   "tools",
		Inputs: append([]string{string(requirements)}, args...),
		Doing:  "building containerd, checkpointctl and the CNI plugins, which takes minutes once",
		Fill: func(ctx context.Context, draft cache.Draft) error {
			return command.Run(checkout.GoBuild(ctx, module, draft.Dir, draft.Scratch, args...))
		},
	}.Get(ctx)
}
