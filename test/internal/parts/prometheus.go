package parts

import (
	"context"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/debian"
)

// GetPrometheus returns a folder with Debian's prometheus and promtool.
func GetPrometheus(ctx context.Context) (string, error) {
	selection := debian.Selection{Suite: ImageSuite, Packages: []string{"prometheus", "promtool"}}
	prefix, err := relinked(ctx, "prometheus", "Prometheus", selection, "usr/bin/prometheus", "usr/bin/promtool")
	return filepath.Join(prefix, "usr/bin"), err
}
