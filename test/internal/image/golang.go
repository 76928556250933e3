package image

import (
	"archive/tar"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/checkout"
	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/parts"
)

// GoBuilds has test/workloads/generators-go as the checkout's Go does not build it.
var GoBuilds = addRuntime("rekindle.test/go-builds:latest", recipe{extra: addGoBuilds})

// A goBuild is a program in /usr/local/bin.
type goBuild struct {
	name string
	// toolchain returns the go command, and its environment.
	toolchain func(ctx context.Context, scratch string) (program string, env []string, err error)
	// folder is within the workload's.
	folder string
	args   []string
}

func goBuilds() []goBuild {
	const strip = "-ldflags=-s -w"
	return []goBuild{
		{"older", olderGo, ".", []string{strip, "main.go"}},
		{"newer", newerGo, ".", []string{strip, "main.go", "v2.go"}},
		{"libraries", newerGo, "libraries", []string{"-ldflags=-w"}},
		{"libraries-stripped", newerGo, "libraries", []string{strip, "-tags=ulid"}},
	}
}

func addGoBuilds(ctx context.Context, layer *tar.Writer) error {
	root, err := checkout.Root()
	if err != nil {
		return err
	}
	source := filepath.Join(root, "test/workloads/generators-go")
	contents, err := fileContents(source)
	if err != nil {
		return err
	}
	for _, build := range goBuilds() {
		dir, err := cache.Entry{
			Name:   "go-" + build.name,
			Inputs: slices.Concat([]string{parts.OlderGoVersion, parts.NewerGoVersion}, build.args, contents),
			Doing:  "building the Go workload " + build.name,
			Fill:   func(ctx context.Context, draft cache.Draft) error { return build.run(ctx, source, draft) },
		}.Get(ctx)
		if err != nil {
			return err
		}
		if err := addFile(layer, "usr/local/bin/"+build.name, filepath.Join(dir, "program")); err != nil {
			return err
		}
	}
	return nil
}

func fileContents(dir string) (contents []string, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		contents = append(contents, string(content))
		return err
	})
	return contents, err
}

func (b goBuild) run(ctx context.Context, source string, draft cache.Draft) error {
	program, env, err := b.toolchain(ctx, draft.Scratch)
	if err != nil {
		return err
	}
	args := []string{"build", "-C", filepath.Join(source, b.folder), "-buildvcs=false", "-o", filepath.Join(draft.Dir, "program")}
	cmd := command.New(ctx, program, append(args, b.args...)...)
	cmd.Env = slices.Concat(cmd.Environ(), env, []string{"CGO_ENABLED=0"})
	return command.Run(cmd)
}

func olderGo(ctx context.Context, scratch string) (string, []string, error) {
	prefix := filepath.Join(scratch, "conda")
	toolchain := condaSet{packages: []string{"go=" + parts.OlderGoVersion}, exact: true}
	goRoot := filepath.Join(prefix, "go")
	// The checkout's go.mod asks for a newer Go.
	env := []string{"GOROOT=" + goRoot, "GO111MODULE=off", "GOTOOLCHAIN=local"}
	return filepath.Join(goRoot, "bin/go"), env, toolchain.install(ctx, prefix, prefix, scratch)
}

func newerGo(context.Context, string) (string, []string, error) {
	return "go", []string{"GOTOOLCHAIN=go" + parts.NewerGoVersion}, nil
}
