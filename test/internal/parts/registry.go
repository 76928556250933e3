package parts

import (
	"context"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/debian"
)

// GetRegistry returns the path of Debian's build of CNCF Distribution.
func GetRegistry(ctx context.Context) (string, error) {
	const program = "usr/bin/docker-registry"
	selection := debian.Selection{Suite: runtimeSuite, Packages: []string{"docker-registry"}}
	prefix, err := relinked(ctx, "registry", "Distribution", selection, program)
	return filepath.Join(prefix, program), err
}
