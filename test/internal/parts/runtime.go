package parts

import (
	"context"
	"path/filepath"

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
		Packages:       []string{runcPackage},
		Backports:      []string{"runc"},
		BackportSuites: runcSuites,
	}
	prefix, err := relinked(ctx, "runtime", "runc", selection, runtimeUnder("").Runc)
	return runtimeUnder(prefix), err
}
