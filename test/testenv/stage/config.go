package stage

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

// Reconfigure sets keys of the node's config until the test ends, and restarts the daemon.
func Reconfigure(t *testing.T, lines ...string) {
	t.Helper()
	original, err := os.ReadFile(config.Path)
	assert.Must(t, err)
	apply := func(content string) {
		assert.Must(t, os.WriteFile(config.Path, []byte(content), 0o644))
		assert.Must(t, testenv.Rekindled.Restart(context.Background()))
	}
	t.Cleanup(func() { apply(string(original)) })
	for line := range strings.Lines(string(original)) {
		key, _, _ := strings.Cut(line, "=")
		if !slices.ContainsFunc(lines, func(set string) bool { return strings.HasPrefix(set, key+"=") }) {
			lines = append(lines, line)
		}
	}
	apply(strings.Join(lines, "\n"))
}
