package node_test

import (
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

var released = flag.String("released", "", "a `folder` with dist/ from `make dist`, and gobin/ from `go install`")

// TestReleasedFiles is for `make test-install`, which makes them outside the environment.
func TestReleasedFiles(t *testing.T) {
	if *released == "" {
		t.Skip("run make test-install")
	}
	reinstallAfterwards(t)
	unpacked := t.TempDir()
	const script = `
cd "$0"/dist
sha256sum -c SHA256SUMS
tar -xzf rekindle-*-linux-*.tar.gz --strip-components=1 -C "$1"
ctr images import --local rekindle-*-image.tar`
	succeed(t, []string{"sh", "-ec", script, *released, unpacked})
	for name, command := range map[string][]string{
		"tarball":    {unpacked + "/bin/rekindle", "install"},
		"go install": {filepath.Join(*released, "gobin/rekindle"), "install", "--criu", testenv.Bundle() + "/criu/criu"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			succeed(t, words("rekindle uninstall"), "is uninstalled")
			succeed(t, append(command, "--set", "min_free_percent=1"), "is installed")
			version := strings.Fields(succeed(t, []string{command[0], "--version"}))[2]
			succeed(t, words("/usr/local/bin/rekindle doctor --self-test"), "rekindled "+version+" is connected", "restored in")
			w := newWorkload(t, warmProbe)
			assert.Equal(t, "token", w.source().token(), w.clone().token())
		})
	}
	succeed(t, words("rekindle uninstall"), "is uninstalled")
}
