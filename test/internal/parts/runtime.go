package parts

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/debian"
)

// Runtime holds the paths of the programs that run and checkpoint containers.
type Runtime struct {
	Runc string
	CRIU string
}

func runtimeUnder(prefix string) Runtime {
	return Runtime{Runc: filepath.Join(prefix, "usr/sbin/runc"), CRIU: filepath.Join(prefix, "usr/sbin/criu")}
}

// GetRuntime returns Debian's runc and CRIU, from a prefix with libraries of its own.
func GetRuntime(ctx context.Context) (Runtime, error) {
	selection := debian.Selection{
		Suite:          runtimeSuite,
		Packages:       []string{criuPackage, runcPackage, "patchelf"},
		Backports:      []string{"runc"},
		BackportSuites: runcSuites,
	}
	// The programs hold the prefix's path, so a cache that was moved starts again.
	location, err := cache.Dir("parts")
	if err != nil {
		return Runtime{}, err
	}
	prefix, err := cache.Entry{
		Name:   "runtime",
		Inputs: []string{selection.String(), location},
		Doing:  "fetching CRIU and runc from Debian",
		Fill: func(ctx context.Context, draft cache.Draft) error {
			if err := selection.Unpack(ctx, draft.Dir, draft.Scratch); err != nil {
				return err
			}
			return relink(ctx, draft)
		},
	}.Get(ctx)
	return runtimeUnder(prefix), err
}

// relink points the programs at the prefix's loader and libraries, since the
// host's may be too old. A wrapper script would not do: runc executes itself.
func relink(ctx context.Context, draft cache.Draft) error {
	loaders, err := filepath.Glob(filepath.Join(draft.Dir, "usr/lib/*-linux-gnu*/ld-linux*.so.*"))
	if err != nil {
		return err
	}
	if len(loaders) != 1 {
		return fmt.Errorf("want one dynamic loader among the packages, found %q", loaders)
	}
	loader := loaders[0]
	libraries := filepath.Dir(loader)
	finalLibraries := filepath.Join(draft.Final, "usr/lib", filepath.Base(libraries))

	runtime := runtimeUnder(draft.Dir)
	return command.Run(command.New(ctx, loader, "--library-path", libraries,
		filepath.Join(draft.Dir, "usr/bin/patchelf"),
		"--set-interpreter", filepath.Join(finalLibraries, filepath.Base(loader)),
		// Unlike RUNPATH, RPATH also holds for the libraries' own libraries.
		"--force-rpath", "--set-rpath", finalLibraries,
		runtime.Runc, runtime.CRIU))
}
