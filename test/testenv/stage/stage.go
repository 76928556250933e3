// Package stage holds a capture or a restore at one of its steps, so that a fault can strike
// exactly there, and looks for what the fault left behind.
package stage

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// A Step is a hook's event, a command of runc, or a point at which CRIU runs its action script.
type Step struct {
	Name    string
	Restore bool
}

// InHook reports whether the puppet itself comes to the step, and so needs /holds.
func (s Step) InHook() bool {
	return s.Name == "checkpointing" || s.Name == "captured" || s.Name == "restored"
}

// Steps lists those of a capture, and then those of a restore.
func Steps() []Step {
	return []Step{
		{Name: "checkpointing"}, {Name: "pause"}, {Name: "checkpoint"}, {Name: "pre-dump"},
		{Name: "post-dump"}, {Name: "resume"}, {Name: "captured"},
		{"restore", true}, {"pre-restore", true}, {"post-restore", true}, {"restored", true},
	}
}

// The steps in the registry, which only a stage with one has.
var (
	Push  = Step{Name: "push"}
	Fetch = Step{Name: "fetch", Restore: true}
)

// A Stage is a node on which any step can be held, and whose store is a disk of its own.
type Stage struct {
	// Holds is to be mounted at /holds. A file in it names the step to hold. Whoever reaches that
	// step renames the file to "held", and goes on once it is gone.
	Holds string
	store string
}

// A puppet on the stage needs these settings and this Python, so that its hooks can be held.
const (
	hook      = "{httpPost: {path: /hook, port: 8080}, timeoutSeconds: 60}"
	Actions   = "lifecycle: {preCheckpoint: " + hook + ", postCheckpoint: " + hook + ", postRestore: " + hook + "}"
	Lifecycle = Actions + ", ignoreVolumes: [/holds]"
	Hooks     = `
import time
def on_hook(event):
    if os.path.exists('/holds/' + event):
        os.rename('/holds/' + event, '/holds/held')
        while os.path.exists('/holds/held'): time.sleep(0.01)
    return 200`
)

const holdingShell = `#!/bin/sh
hold() {
	mv %[1]s/"$1" %[1]s/held 2>/dev/null || return 0
	while [ -e %[1]s/held ]; do sleep 0.01; done
}
`

const storeSize = 1 << 30

// New makes this node a stage until the test ends.
func New(t *testing.T) *Stage {
	cfg, err := config.Load(config.Path)
	assert.Must(t, err)
	s := &Stage{Holds: t.TempDir(), store: t.TempDir()}
	bin := t.TempDir()
	script := func(name, body string) string {
		path := filepath.Join(bin, name)
		assert.Must(t, os.WriteFile(path, []byte(fmt.Sprintf(holdingShell, s.Holds)+body+"\n"), 0o755))
		return path
	}
	// In a restore, CRIU's configuration is a FIFO until it has been read once.
	action := script("action", `hold "$CRTOOLS_SCRIPT_ACTION"`)
	runc := script("runc", fmt.Sprintf(`for id; do case $id in pause|checkpoint|resume|restore) step=$id; hold $id;; esac; done
conf=%[2]s/containers/$id/criu.conf
case $step in checkpoint|restore) cat $conf > /dev/null; echo "action-script %[1]s" >> $conf;; esac
# The daemon pauses a container itself, and calls runc only for the dump. One that dies at "pause" never gets to that.
if [ "$step" = checkpoint ] && [ -e %[4]s/pause ]; then hold pause; kill -0 $PPID || exit 1; fi
exec %[3]s "$@"`, action, cfg.StateDir, cfg.Runtime, s.Holds))

	assert.Must(t, syscall.Mount("tmpfs", s.store, "tmpfs", 0, fmt.Sprint("mode=700,size=", storeSize)))
	t.Cleanup(func() { assert.Must(t, syscall.Unmount(s.store, syscall.MNT_DETACH)) })
	Reconfigure(t, fmt.Sprintf("runtime = %q", runc), fmt.Sprintf("store_dir = %q", s.store))
	return s
}

// Hold runs begin, and returns once that has led to the step. The test's end releases it at the latest.
func (s *Stage) Hold(t *testing.T, step Step, begin func()) {
	t.Helper()
	assert.Must(t, os.WriteFile(filepath.Join(s.Holds, step.Name), nil, 0o644))
	begin()
	t.Cleanup(func() { s.Release(t) })
	assert.Must(t, wait.For(t.Context(), observe.Patience, "the step "+step.Name, func(context.Context) error {
		_, err := os.Stat(filepath.Join(s.Holds, "held"))
		return err
	}))
}

// Reach is for a step that the test's own process comes to. It returns once that is not held.
func (s *Stage) Reach(ctx context.Context, step Step) {
	held := filepath.Join(s.Holds, "held")
	if os.Rename(filepath.Join(s.Holds, step.Name), held) != nil {
		return
	}
	_ = wait.For(ctx, observe.Patience, "the release", func(context.Context) error { // the test reports that it never came
		if _, err := os.Stat(held); err == nil {
			return fs.ErrExist
		}
		return nil
	})
}

// Release lets the step that is held go on.
func (s *Stage) Release(t *testing.T) { assert.Must(t, os.RemoveAll(filepath.Join(s.Holds, "held"))) }

// FillDisk leaves the store no room until free is called.
func (s *Stage) FillDisk(t *testing.T) (free func()) {
	resize := func(bytes int64) error {
		return syscall.Mount("", s.store, "", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes))
	}
	// The kernel refuses a size that a commit in progress has outgrown meanwhile.
	assert.Must(t, wait.For(t.Context(), observe.Patience, "a full disk", func(context.Context) error {
		var disk syscall.Statfs_t
		assert.Must(t, syscall.Statfs(s.store, &disk))
		return resize(int64(disk.Blocks-disk.Bfree)*disk.Bsize + 1)
	}))
	return func() { assert.Must(t, resize(storeSize)) }
}
