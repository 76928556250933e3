// Package bundle builds what is released: the tarball, the image and the chart.
package bundle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/test/internal/checkout"
	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/parts"
)

var (
	programs = []string{"rekindled", "rekindle-runtime", "rekindle-cuda", "rekindle-controller", "rekindle"}
	// PluginNames are those by which kubectl finds the plugin, and its completions.
	PluginNames = []string{"kubectl-rekindle", "kubectl_complete-rekindle"}
)

// A Bundle is a release for one architecture.
type Bundle struct{ Version, Arch string }

// Name is that of the tarball's one folder.
func (b Bundle) Name() string { return "rekindle-" + b.Version + "-linux-" + b.Arch }

// LayOut builds the checkout, and makes dir what the tarball unpacks to.
func (b Bundle) LayOut(ctx context.Context, dir string) error {
	criu, err := parts.GetCRIU(ctx, b.Arch)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.CopyFS(dir, os.DirFS(criu)); err != nil {
		return err
	}
	target := checkout.Target{
		Arch:  b.Arch,
		Flags: []string{"-ldflags=-s -w -X github.com/rekindle-dev/rekindle/plugin/api/exchange.version=" + b.Version},
	}
	for _, name := range programs {
		target.Packages = append(target.Packages, "./cmd/"+name)
	}
	err = checkout.Build(ctx, "product", target, func(built string) (err error) {
		for _, name := range programs {
			err = errors.Join(err, parts.CopyFile(filepath.Join(built, name), filepath.Join(dir, "bin", name), 0o755))
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range PluginNames {
		err = errors.Join(err, os.Symlink("rekindle", filepath.Join(dir, "bin", name)))
	}
	return errors.Join(err, copyGoLicences(ctx, filepath.Join(dir, "licenses")))
}

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)`)

// copyGoLicences covers Rekindle, the modules that it links, and Go.
func copyGoLicences(ctx context.Context, to string) error {
	root, err := checkout.Root()
	if err != nil {
		return err
	}
	const nameAndDir = `{{with .Module}}{{.Path}} {{.Dir}}{{else}}go {{.Root}}{{end}}`
	list := command.New(ctx, "go", "list", "-deps", "-f", nameAndDir, "./cmd/...")
	list.Dir = root
	listed, err := command.Output(list)
	if err != nil {
		return err
	}
	for _, line := range slices.Compact(slices.Sorted(strings.SplitSeq(listed, "\n"))) {
		module, dir, _ := strings.Cut(line, " ")
		entries, _ := os.ReadDir(dir) // one that cannot be read has no licence
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !licenceName.MatchString(e.Name()) })
		if len(entries) == 0 && module != "go" { // distributions keep Go's elsewhere
			return fmt.Errorf("the module %s has no licence file", module)
		}
		for _, entry := range entries {
			name := strings.ReplaceAll(module, "/", "_") + "." + entry.Name()
			err = errors.Join(err, parts.CopyFile(filepath.Join(dir, entry.Name()), filepath.Join(to, name), 0o644))
		}
	}
	return err
}
