// Package anyuser lets CRIU capture processes that are not root's on a host without CAP_SYS_RESOURCE.
//
// CRIU needs that capability for one thing: prlimit, to read another user's limits. The kernel shows
// the same limits to everybody in /proc, so a small library answers those calls from there.
package anyuser

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

//go:embed testdata/limits.c
var source string

// Allow has the node's CRIU load that library until the test ends. It does nothing on a host that has the capability.
func Allow(t *testing.T) {
	t.Helper()
	allow(t, t.TempDir())
}

// AllowOnBothNodes is Allow for the sharing lane.
func AllowOnBothNodes(t *testing.T) {
	t.Helper()
	dir, err := testenv.SharedDir()
	assert.Must(t, err)
	if replaced := allow(t, dir); replaced != "" {
		assert.Must(t, testenv.RunOnSecondNode(t.Context(), "mount", "--bind", filepath.Join(dir, "criu"), replaced))
		t.Cleanup(func() { assert.Must(t, testenv.RunOnSecondNode(context.Background(), "umount", "--lazy", replaced)) })
	}
}

// allow returns the path of the program that it has put dir/criu in place of, if any.
func allow(t *testing.T, dir string) (replaced string) {
	t.Helper()
	capable, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_RESOURCE, 0, 0, 0)
	assert.Must(t, err)
	if capable == 1 {
		return ""
	}
	library := filepath.Join(dir, "limits.so")
	compiler := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-")
	compiler.Stdin = strings.NewReader(source)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("without CAP_SYS_RESOURCE, this test needs a C compiler: %v: %s", err, output)
	}

	cfg, err := config.Load(config.Path)
	assert.Must(t, err)
	launcher, err := os.ReadFile(cfg.CRIU)
	assert.Must(t, err)
	undo, err := observe.BreakCRIU(dir, "export LD_PRELOAD='"+library+"'\n"+string(launcher))
	assert.Must(t, err)
	t.Cleanup(undo)
	return cfg.CRIU
}
