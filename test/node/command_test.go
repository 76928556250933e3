package node_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func output(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func rekindle(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, "rekindle", args...)
}

func TestCheckpointctlReadsAnExport(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).env("GREETING", "hello").
		setup("open('/made-by-the-app', 'w').write('x')", "big = b'needle' + os.urandom(4 << 20)")
	source := w.source()
	token := source.token()
	snapshot := w.snapshots()[0]
	contains(t, rekindle(t, "snapshots"), snapshot.ID, w.pod.Namespace, source.Pod.Name, "main", "Ready")

	dir := t.TempDir()
	archive := filepath.Join(dir, "checkpoint-test.tar")
	rekindle(t, "export", snapshot.ID[:8], archive)
	info, err := os.Stat(archive)
	assert.Must(t, err)
	assert.Equal(t, "mode", info.Mode(), 0o600)

	contains(t, output(t, "checkpointctl", "list", dir), w.pod.Namespace, source.Pod.Name, "main", "checkpoint-test.tar")
	contains(t, output(t, "checkpointctl", "show", archive), "main", "rekindle.test/workloads", "containerd")
	contains(t, output(t, "checkpointctl", "inspect", "--all", archive),
		"puppet.py", "GREETING=hello", "8080", "/snapshot-control", "Freezing time")
	contains(t, output(t, "checkpointctl", "memparse", archive), "python3")
	contains(t, output(t, "checkpointctl", "memparse", "--pid=1", "--search="+token, archive), token)
	contains(t, output(t, "tar", "-xOf", archive, "rootfs-diff.tar"), "made-by-the-app")

	rekindle(t, "rm", snapshot.ID)
	assert.Equal(t, "snapshots", len(w.snapshots()), 0)
	w.start().expect(observe.Start, "NoSnapshot")
}

func TestMetrics(t *testing.T) {
	w := newWorkload(t, warmProbe)
	w.source()
	w.clone()
	for _, series := range []string{
		`rekindle_captures_total{reason="Captured"}`, "rekindle_restores_total", `rekindle_fallbacks_total{reason="NoSnapshot"}`,
		"rekindle_freeze_duration_seconds_count", "rekindle_restore_duration_seconds_count",
		"rekindle_store_bytes", "rekindle_store_snapshots",
	} {
		if metric(t, series) == 0 {
			t.Errorf("%s is zero", series)
		}
	}
}
