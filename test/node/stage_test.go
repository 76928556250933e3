package node_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/test/testenv"
)

// reconfigure sets keys of the node's config until the test ends, and restarts the daemon.
func reconfigure(t *testing.T, lines ...string) {
	t.Helper()
	original, err := os.ReadFile(config.Path)
	must(t, err)
	apply := func(content string) {
		must(t, os.WriteFile(config.Path, []byte(content), 0o644))
		must(t, testenv.Rekindled.Restart(context.Background()))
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

// A stage is a node on which any step can be held, and whose store is a disk of its own.
//
// A file in holds names the step to hold. Whoever reaches that step renames the file to "held",
// and goes on once it is gone.
type stage struct{ holds, store string }

const storeSize = 1 << 30

const holdingShell = `#!/bin/sh
hold() {
	mv %[1]s/"$1" %[1]s/held 2>/dev/null || return 0
	while [ -e %[1]s/held ]; do sleep 0.01; done
}
`

const holdingHooks = `
import time
def on_hook(event):
    if os.path.exists('/holds/' + event):
        os.rename('/holds/' + event, '/holds/held')
        while os.path.exists('/holds/held'): time.sleep(0.01)
    return 200`

func newStage(t *testing.T) *stage {
	cfg, err := config.Load(config.Path)
	must(t, err)
	s, bin := &stage{holds: t.TempDir(), store: t.TempDir()}, t.TempDir()
	script := func(name, body string) string {
		path := filepath.Join(bin, name)
		must(t, os.WriteFile(path, []byte(fmt.Sprintf(holdingShell, s.holds)+body+"\n"), 0o755))
		return path
	}
	// CRIU runs an action script at points within a dump or a restore. Its configuration file,
	// which Rekindle has written by the time that runc is called, names the script.
	action := script("action", `hold "$CRTOOLS_SCRIPT_ACTION"`)
	runc := script("runc", fmt.Sprintf(`for id; do case $id in pause|checkpoint|resume|restore) step=$id; hold $id;; esac; done
case $step in checkpoint|restore) echo "action-script %s" >> %s/containers/$id/criu.conf;; esac
exec %s "$@"`, action, cfg.StateDir, cfg.Runtime))

	must(t, syscall.Mount("tmpfs", s.store, "tmpfs", 0, fmt.Sprint("size=", storeSize)))
	t.Cleanup(func() { must(t, syscall.Unmount(s.store, syscall.MNT_DETACH)) })
	reconfigure(t, fmt.Sprintf("runtime = %q", runc), fmt.Sprintf("store_dir = %q", s.store))
	return s
}

func (s *stage) resize(bytes int64) error {
	return syscall.Mount("", s.store, "", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes))
}

// processesWith lists the node's processes whose command line has every fragment.
func processesWith(fragments ...string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		command, _ := os.ReadFile(path)
		var pid int
		lacks := func(fragment string) bool { return !strings.Contains(string(command), fragment) }
		if _, err := fmt.Sscanf(path, "/proc/%d", &pid); err == nil && !slices.ContainsFunc(fragments, lacks) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// expectNoLeaks looks at a node that has no pods.
func expectNoLeaks(t *testing.T) {
	t.Helper()
	cfg, err := config.Load(config.Path)
	must(t, err)
	eventually(t, "a clean node", func() error {
		var left []string
		for _, program := range []string{"criu\x00swrk", "/runc\x00", "rekindle-runtime", "puppet.py", "containerd-shim"} {
			if pids := processesWith(program); len(pids) > 0 {
				left = append(left, fmt.Sprintf("processes %v of %q", pids, program))
			}
		}
		mounts, err := os.ReadFile("/proc/self/mounts")
		must(t, err)
		for mount := range strings.Lines(string(mounts)) {
			if strings.Contains(mount, cfg.StateDir+"/") || strings.Contains(mount, " /run/containerd/") {
				left = append(left, "the mount "+strings.Fields(mount)[1])
			}
		}
		for _, dir := range []string{cfg.StateDir + "/containers", cfg.StateDir + "/pods", cfg.StoreDir + "/containers", cfg.StoreDir + "/staging", "/run/containerd/runc/k8s.io"} {
			entries, _ := filepath.Glob(dir + "/*")
			left = append(left, entries...)
		}
		if len(left) > 0 {
			return fmt.Errorf("left: %s", strings.Join(left, ", "))
		}
		return nil
	})
}
