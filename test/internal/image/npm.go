package image

import (
	"archive/tar"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/parts"
)

// addNodePackages adds /app/node_modules.
func addNodePackages(ctx context.Context, layer *tar.Writer) error {
	dir, err := cache.Entry{
		Name:   "node-packages",
		Inputs: []string{parts.NodePackages},
		Doing:  "fetching packages from npm",
		Fill:   fetchNodePackages,
	}.Get(ctx)
	if err != nil {
		return err
	}
	return addApp(layer, filepath.Join(dir, "app"))
}

// fetchNodePackages uses conda-forge's npm, so that the host needs none.
func fetchNodePackages(ctx context.Context, draft cache.Draft) error {
	prefix := filepath.Join(draft.Scratch, "conda")
	node := condaSet{packages: []string{"nodejs=" + parts.RecentNodeVersion}}
	if err := node.install(ctx, prefix, prefix, draft.Scratch); err != nil {
		return err
	}
	app := filepath.Join(draft.Dir, "app")
	if err := os.Mkdir(app, 0o755); err != nil {
		return err
	}
	args := []string{
		filepath.Join(prefix, "bin/npm"), "install", "--prefix", app,
		"--ignore-scripts", "--no-audit", "--no-fund", "--no-save", "--no-bin-links",
	}
	return command.Run(command.New(ctx, filepath.Join(prefix, "bin/node"), append(args, strings.Fields(parts.NodePackages)...)...))
}
