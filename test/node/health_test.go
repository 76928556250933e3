package node_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// health reads the record of the workload's newest snapshot.
func (w *workload) health() snapshot.Health {
	w.t.Helper()
	cfg, err := config.Load(config.Path)
	assert.Must(w.t, err)
	snapshots, err := store.Store(cfg.StoreDir).In(w.pod.Namespace)
	assert.Must(w.t, err)
	return snapshots[0].Health
}

// awaitFailures waits until the daemon has recorded that many failures of the newest snapshot's clones.
func (w *workload) awaitFailures(want int) {
	w.t.Helper()
	eventually(w.t, "the record of the failures", func() error {
		got := 0
		for _, pod := range w.health().Failed {
			got += pod.Failures
		}
		if got != want {
			return fmt.Errorf("it has %d, want %d", got, want)
		}
		return nil
	})
}

func (r *replica) exitWith(code int) {
	r.t.Helper()
	r.run(fmt.Sprintf("import threading; threading.Timer(0.05, os._exit, [%d]).start()", code))
	r.awaitExit()
}

func TestClonesThatCrashEarlyQuarantineTheirSnapshot(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe)
	w.source()
	id := w.snapshots()[0].ID
	w.clone().exitWith(3)
	w.clone().exitWith(3)
	w.awaitFailures(2)
	// One that completes, and one whose pod is deleted, count neither way.
	w.clone().exitWith(0)
	w.clone().remove()
	w.clone().exitWith(3)
	w.awaitFailures(3)
	assert.Equal(t, "state", w.snapshots()[0].State, "Quarantined")
	w.start().expect(observe.Start, "SnapshotQuarantined", "code 3", "rekindle unquarantine "+id)
}

func TestRestartedClonesCountWhateverTheirExitCode(t *testing.T) {
	t.Parallel()
	named := newWorkload(t, warmProbe).setup("signal.signal(signal.SIGTERM, lambda *_: os._exit(0))")
	w := named.variant(t)
	named.pod.Annotations[checkpointKey] = "warm"
	token := named.source().token()
	w.pod.Annotations[restoreFromKey] = "warm"
	w.pod.Annotations["rekindle.dev/snapshot"] = "manual"
	for failures := range 3 {
		// As kubelet does after a liveness probe has failed.
		clone := w.clone()
		assert.Must(t, clone.Stop(t.Context(), time.Minute))
		assert.Equal(t, "exit code", clone.awaitExit().GetExitCode(), 0)
		clone.restart()
		w.awaitFailures(failures + 1)
	}
	w.start().expect(observe.Start, "SnapshotQuarantined", "code 0")

	output(t, "rekindle", "unquarantine", w.snapshots()[0].ID)
	assert.Equal(t, "state", w.snapshots()[0].State, "Ready")
	assert.Equal(t, "token", w.clone().token(), token)
}

func TestOnePodsCrashLoopIsItsOwn(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe)
	token := w.source().token()
	looping := w.start()
	for failures := range 3 {
		looping.expect(observe.Start, "Restored")
		looping.exitWith(3)
		w.awaitFailures(failures + 1)
		looping = looping.restart()
	}
	looping.expect(observe.Start, "RestoreFailed", "this pod no longer tries", "code 3")
	assert.Equal(t, "the pod descends from the source", looping.token() == token, false)
	assert.Equal(t, "another pod's token", w.clone().token(), token)
}

func TestShortRestoreTimeoutIsThePodsOwn(t *testing.T) {
	t.Parallel()
	const slowLifecycle = "lifecycle: {postRestore: {httpPost: {path: /hook, port: 8080}, timeoutSeconds: 30}}"
	named := newWorkload(t, warmProbe, slowLifecycle).setup("import time; on_hook = lambda event: time.sleep(1.2) or 200")
	patient := named.variant(t)
	named.pod.Annotations[checkpointKey] = "warm"
	token := named.source().token()
	patient.pod.Annotations[restoreFromKey] = "warm"
	patient.pod.Annotations["rekindle.dev/snapshot"] = "manual"
	hasty := patient.variant(t).set(warmProbe, slowLifecycle, "restoreTimeoutSeconds: 1")
	for range 3 {
		entry, err := observe.Await(t.Context(), hasty.start().ID, observe.Start)
		assert.Must(t, err)
		contains(t, entry.Message, "restoreTimeoutSeconds")
	}
	assert.Equal(t, "token", patient.clone().token(), token)
}

func TestTakenPortIsThePodsOwn(t *testing.T) {
	t.Parallel()
	// The port is the one thing that these pods have against the snapshot, and a cold start bears it.
	w := newWorkload(t, warmProbe).
		setup("admin = socket.socket()", "try: admin.bind(('', 9000)); admin.listen()\nexcept OSError: pass")
	token := w.source().token()
	for range 3 {
		r := w.create()
		squatter, err := r.Pod.Run(t.Context(), &runtimeapi.ContainerConfig{
			Metadata: &runtimeapi.ContainerMetadata{Name: "squatter"}, Command: observe.Puppet("port = 9000"),
		})
		assert.Must(t, err)
		_, err = observe.Eval[string](t.Context(), observe.ServerOn(squatter.Pod.IP, 9000), "token")
		assert.Must(t, err)
		assert.Must(t, r.Start(t.Context()))
		r.expect(observe.Start, "RestoreFailed", "is taken")
	}
	assert.Equal(t, "token", w.clone().token(), token)
}

// It does not run in parallel, because a kill for lack of memory excuses each restore that fails meanwhile.
func TestRunningOutOfMemoryIsThePodsOwn(t *testing.T) {
	w := newWorkload(t, warmProbe)
	w.limit(&runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 64 << 20, MemorySwapLimitInBytes: 64 << 20})
	token := w.source().token()
	for range 3 {
		clone := w.clone()
		clone.run("import threading; threading.Timer(0.05, lambda: b'x' * (256 << 20)).start()")
		assert.Equal(t, "the reason of the exit", clone.awaitExit().GetReason(), "OOMKilled")
	}
	w.awaitFailures(3)
	assert.Equal(t, "token", w.clone().token(), token)
}

func TestUnchargedMemory(t *testing.T) {
	t.Parallel()
	const mebibyte = 1 << 20
	w := newWorkload(t, warmProbe).setup("big = bytearray(b'x') * (96 << 20)")
	w.limit(&runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 256 * mebibyte})
	w.source()
	clone := w.clone()
	series := fmt.Sprintf(`rekindle_clone_uncharged_bytes{container="main",namespace=%q,pod=%q}`, w.pod.Namespace, clone.Pod.Name)
	resize := func(resources *runtimeapi.LinuxContainerResources) error {
		request := &runtimeapi.UpdateContainerResourcesRequest{ContainerId: clone.ID, Linux: resources}
		_, err := w.client.Runtime.UpdateContainerResources(t.Context(), request)
		return err
	}

	before := metric(t, series)
	if before < 95*mebibyte || before > 112*mebibyte {
		t.Errorf("%s = %v, want a little over 96 MiB", series, before)
	}
	err := resize(&runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 64 * mebibyte})
	if err == nil || !strings.Contains(err.Error(), "mapped from its snapshot") {
		t.Errorf("a resize to 64 MiB = %v, want a refusal", err)
	}
	assert.Must(t, resize(&runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 160 * mebibyte}))
	assert.Must(t, resize(&runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 160 * mebibyte, CpuShares: 512}))

	clone.run("for page in range(0, len(big), 4096): big[page] = 0")
	if written := before - metric(t, series); written < 95*mebibyte {
		t.Errorf("writing 96 MiB lowered the uncharged memory by %v", written)
	}
}

func TestSnapshotsThatGoUnusedStopTheCaptures(t *testing.T) {
	w := newWorkload(t, warmProbe, httpLifecycle)
	finding := func(content string) *workload {
		return w.variant(t).mount("empty-dir", "/data", map[string]string{"id": content})
	}
	for _, content := range []string{"a", "b", "c", "d"} {
		finding(content).source().remove()
	}
	stopService(t, testenv.Rekindled)
	assert.Must(t, testenv.Rekindled.Start(t.Context()))
	refused := finding("e").start()
	refused.expect(observe.Capture, "Unused", "last 4 snapshots", "content of /data differs")
	refused.awaitEvents("failed") // it is released, and was never paused

	// The latest version gets its snapshot once a second pod would have used it, and that ends the pause.
	token := finding("e").source().token()
	assert.Equal(t, "token", finding("e").clone().token(), token)
	finding("f").source()
}
