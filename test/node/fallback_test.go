package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

// dirtiesItsRoot would fail a second start that found the first one's files.
const dirtiesItsRoot = `
for path in '/made-at-start', '/dev/shm/made-at-start', '/data/made-at-start':
    open(path, 'x').close()
os.remove('/app/example.py')
print('cold start')`

// expectCold checks that a replica is a fresh, reachable process in an untouched container.
func (r *replica) expectCold(sourceToken, reason string, fragments ...string) observe.Entry {
	r.t.Helper()
	entry := r.expect(observe.Start, reason, fragments...)
	if r.token() == sourceToken {
		r.t.Error("the process descends from the source")
	}
	assert.Equal(r.t, "log", r.awaitLog("cold start"), "cold start\n")
	r.check("not os.path.exists('/snapshot-control/identity.json') and os.listdir('/.rekindle') == []")
	return entry
}

func fragileWorkload(t *testing.T, settings ...string) *workload {
	return newWorkload(t, append(settings, warmProbe)...).mount("empty-dir", "/data", nil).
		setup(dirtiesItsRoot, "big = bytearray(os.urandom(8 << 20))")
}

func TestDamagedSnapshotIsReplaced(t *testing.T) {
	t.Parallel()
	flip := func(path string) error {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = f.WriteAt([]byte("damage"), 100)
		return err
	}
	w := fragileWorkload(t)
	source := w.source()
	for _, damage := range []struct {
		file  string
		apply func(path string) error
	}{
		{"checkpoint/pages-1.img", func(path string) error { return os.Truncate(path, 4096) }},
		{"checkpoint/pages-1.img", flip},
		{"checkpoint/inventory.img", os.Remove},
		{"rootfs-diff.tar", flip},
		{"manifest.json", func(path string) error { return os.Truncate(path, 50) }},
	} {
		damaged := w.snapshots()[0]
		assert.Must(t, damage.apply(filepath.Join(damaged.Path, damage.file)))
		next := w.start()
		next.expect(observe.Capture, "Captured") // before its first client
		next.expectCold(source.token(), "SnapshotDamaged", damaged.ID)
		if now := w.snapshots(); len(now) != 1 || now[0].ID == damaged.ID {
			t.Fatalf("snapshots after damage to %s = %+v, want one new one", damage.file, now)
		}
		source.remove()
		source = next
	}
	assert.Equal(t, "token", w.clone().token(), source.token())
}

// breakCRIU puts a script in CRIU's place, until the test ends or repair is called.
func breakCRIU(t *testing.T, script string) (repair func()) {
	repair, err := observe.BreakCRIU(t.TempDir(), script)
	assert.Must(t, err)
	t.Cleanup(repair)
	return repair
}

func TestFailingCRIU(t *testing.T) {
	w := fragileWorkload(t, httpLifecycle, "restoreTimeoutSeconds: 2")
	token := w.source().token()

	repair := breakCRIU(t, "exit 1")
	w.start().expectCold(token, "RestoreFailed")
	uncaptured := newWorkload(t, warmProbe, httpLifecycle).start()
	uncaptured.expect(observe.Capture, "CaptureFailed")
	uncaptured.awaitEvents("checkpointing", "failed")
	repair()

	repair = breakCRIU(t, "exec sleep 600")
	w.start().expectCold(token, "RestoreFailed", "restoreTimeoutSeconds")
	repair()
	assert.Equal(t, "token", w.clone().token(), token)
}

func TestPostRestoreThatNeverSucceeds(t *testing.T) {
	w := fragileWorkload(t, httpLifecycle, "restoreTimeoutSeconds: 1")
	w.container.Command = append(w.container.Command, `
def on_hook(event):
    if event == 'restored':
        print('from the clone')
        return 500
    return 200`)
	token := w.source().token()
	first := w.snapshots()[0].ID

	cold := w.start()
	entry := cold.expectCold(token, "PostRestoreFailed", "500")
	cold.awaitEvents("skipped")
	log, err := os.ReadFile(regexp.MustCompile(`log is (\S+)`).FindStringSubmatch(entry.Message)[1])
	assert.Must(t, err)
	contains(t, string(log), "from the clone")

	w.start().expectCold(token, "PostRestoreFailed")
	third := w.start()
	third.expectCold(token, "PostRestoreFailed")
	third.expect(observe.Capture, "Captured")
	if now := w.snapshots(); len(now) != 1 || now[0].ID == first {
		t.Fatalf("snapshots = %+v, want one in place of the quarantined %s", now, first)
	}

	for range 2 {
		w.start().expect(observe.Start, "PostRestoreFailed")
	}
	w.start().expect(observe.Capture, "BackOff")
	w.start().expectCold(token, "SnapshotQuarantined", "postRestore")
}

func TestCloneThatExitsBeforePostRestore(t *testing.T) {
	t.Parallel()
	w := fragileWorkload(t, httpLifecycle)
	w.container.Command = append(w.container.Command, "on_hook = lambda event: os._exit(1) if event == 'restored' else 200")
	token := w.source().token()
	w.start().expectCold(token, "RestoreFailed", "exited")
}

func TestFailedRestoreWithATerminal(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, httpLifecycle).setup("on_hook = lambda event: os._exit(1) if event == 'restored' else 200")
	w.container.Tty = true
	w.source()
	cold := w.start()
	cold.expect(observe.Start, "RestoreFailed")
	cold.run("print('on the terminal')")
	cold.awaitLog("on the terminal")
}

func TestOnRestoreFailureFail(t *testing.T) {
	w := newWorkload(t, warmProbe, httpLifecycle, "onRestoreFailure: Fail", "restoreTimeoutSeconds: 1").
		setup("on_hook = lambda event: 500 if event == 'restored' else 200")
	w.source().expect(observe.Start, "NoSnapshot")

	failing := w.create()
	if err := failing.Start(t.Context()); err == nil || !strings.Contains(err.Error(), "PostRestoreFailed") {
		t.Errorf("starting = %v, want an error that names the reason", err)
	}
	failing.expect(observe.Start, "PostRestoreFailed")

	w.pod.Annotations[restoreFromKey] = "missing"
	if err := w.create().Start(t.Context()); err == nil || !strings.Contains(err.Error(), `no snapshot "missing"`) {
		t.Errorf("starting = %v, want an error that names the snapshot", err)
	}
}

func TestKilledRuntimeMakesTheNextStartCold(t *testing.T) {
	t.Parallel()
	w := fragileWorkload(t, httpLifecycle)
	w.container.Command = observe.Puppet("on_hook = lambda event: 500 if event == 'restored' else 200", "print('cold start')")
	token := w.source().token()

	stuck := w.create()
	started := make(chan error, 1)
	go func() { started <- stuck.Start(t.Context()) }()
	assert.Equal(t, "token", stuck.token(), token)
	assert.Must(t, syscall.Kill(findProcess(t, "rekindle-runtime", stuck.ID), syscall.SIGKILL))
	if err := <-started; err == nil {
		t.Fatal("the container started although its runtime was killed")
	}
	stuck.expect(observe.Start, "RestoreInterrupted")
	stuck.restart().expectCold(token, "RestoreInterrupted")
	assert.Equal(t, "strikes", w.health().Strikes, 0)
}

// findProcess waits for a process of the test's own node whose command line has every fragment.
func findProcess(t *testing.T, fragments ...string) (pid int) {
	t.Helper()
	eventually(t, "a process", func() error {
		if pids := stage.ProcessesWith(fragments...); len(pids) > 0 {
			pid = pids[0]
			return nil
		}
		return fmt.Errorf("none has %q", fragments)
	})
	return pid
}

func TestWrongSettingsStartCold(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string][]string{
		"memory: Fast": {"InvalidSettings", `container "main"`, "memory", "Copy"},
		"checkpointReadinessProbe: {httpGet: {path: /warm, port: web}}": {"InvalidCheckpointReadinessProbe", "httpGet.port", "web"},
		"][": {"InvalidSettings", containersKey},
	} {
		r := newWorkload(t, settings).start()
		r.expect(observe.Start, want[0], want[1:]...)
		r.expect(observe.Capture, want[0])
		r.check("os.path.isdir('/snapshot-control')")
	}
}
