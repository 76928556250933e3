package image

import (
	"archive/tar"
	"context"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/checkout"
	"github.com/rekindle-dev/rekindle/test/internal/command"
)

// olderGoVersion is the last whose runtime has wyrand in place of ChaCha8.
const olderGoVersion = "1.21.13"

// OlderGo has test/workloads/generators-go as an older Go builds it, stripped.
var OlderGo = addRuntime("rekindle.test/older-go:latest", recipe{extra: addOlderGoProgram})

func addOlderGoProgram(ctx context.Context, layer *tar.Writer) error {
	root, err := checkout.Root()
	if err != nil {
		return err
	}
	source := filepath.Join(root, "test/workloads/generators-go/main.go")
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	dir, err := cache.Entry{
		Name:   "older-go",
		Inputs: []string{olderGoVersion, string(content)},
		Doing:  "building a workload with Go " + olderGoVersion + " from conda-forge",
		Fill: func(ctx context.Context, draft cache.Draft) error {
			return buildWithOlderGo(ctx, source, draft)
		},
	}.Get(ctx)
	if err != nil {
		return err
	}
	return addFile(layer, "usr/local/bin/generators-go", filepath.Join(dir, "program"))
}

func buildWithOlderGo(ctx context.Context, source string, draft cache.Draft) error {
	prefix := filepath.Join(draft.Scratch, "conda")
	toolchain := condaSet{packages: []string{"go=" + olderGoVersion}, exact: true}
	if err := toolchain.install(ctx, prefix, prefix, draft.Scratch); err != nil {
		return err
	}
	goRoot := filepath.Join(prefix, "go")
	program := filepath.Join(draft.Dir, "program")
	cmd := command.New(ctx, filepath.Join(goRoot, "bin/go"), "build", "-ldflags=-s -w", "-o", program, source)
	// The checkout's go.mod asks for a newer Go.
	cmd.Env = append(cmd.Environ(), "GOROOT="+goRoot, "GO111MODULE=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0")
	return command.Run(cmd)
}
