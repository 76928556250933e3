package parts

import (
	"context"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/debian"
)

// Runtime holds the paths of the programs that run and checkpoint containers.
type Runtime struct {
	// Prefix holds them and their libraries.
	Prefix string
	Runc   string
	CRIU   string
}

func runtimeUnder(prefix string) Runtime {
	return Runtime{Prefix: prefix, Runc: filepath.Join(prefix, "usr/sbin/runc"), CRIU: filepath.Join(prefix, "usr/sbin/criu")}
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
			unpacked := runtimeUnder(draft.Dir)
			return relink(ctx, draft, unpacked.Runc, unpacked.CRIU)
		},
	}.Get(ctx)
	return runtimeUnder(prefix), err
}
