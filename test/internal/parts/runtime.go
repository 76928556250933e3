package parts

import (
	"context"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/debian"
)

// Runtime is the program that runs containers.
type Runtime struct {
	// Prefix holds it and its libraries.
	Prefix string
	Runc   string
}

func runtimeUnder(prefix string) Runtime {
	return Runtime{Prefix: prefix, Runc: filepath.Join(prefix, "usr/sbin/runc")}
}

// GetRuntime returns Debian's runc, from a prefix with libraries of its own.
func GetRuntime(ctx context.Context) (Runtime, error) {
	selection := debian.Selection{
		Suite:          runtimeSuite,
		Packages:       []string{runcPackage, "patchelf"},
		Backports:      []string{"runc"},
		BackportSuites: runcSuites,
	}
	// The program holds the prefix's path, so a cache that was moved starts again.
	location, err := cache.Dir("parts")
	if err != nil {
		return Runtime{}, err
	}
	prefix, err := cache.Entry{
		Name:   "runtime",
		Inputs: []string{selection.String(), location},
		Doing:  "fetching runc from Debian",
		Fill: func(ctx context.Context, draft cache.Draft) error {
			if err := selection.Unpack(ctx, draft.Dir, draft.Scratch); err != nil {
				return err
			}
			return relink(ctx, draft, runtimeUnder(draft.Dir).Runc)
		},
	}.Get(ctx)
	return runtimeUnder(prefix), err
}
