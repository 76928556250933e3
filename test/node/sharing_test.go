package node_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/proxy"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

// slowProbe makes the cold start that a snapshot records long enough for its download.
const slowProbe = "checkpointReadinessProbe: {httpGet: {path: /warm, port: 8080}, initialDelaySeconds: 2}"

// share gives the node a registry until the test ends.
func share(t *testing.T) *proxy.Proxy {
	p := proxy.New(t)
	stage.Reconfigure(t, fmt.Sprintf("registry = %q", p.Config.Registry), fmt.Sprintf("registry_dir = %q", p.Config.RegistryDir))
	return p
}

// pushed makes a snapshot that only the registry has, as if another node had. It returns its token.
func (w *workload) pushed() string {
	w.t.Helper()
	source := w.source()
	token := source.token()
	source.awaitPush("Pushed")
	source.remove()
	w.forget()
	return token
}

func (w *workload) forget() {
	assert.Must(w.t, observe.RemoveSnapshots(w.t.Context(), w.pod.Namespace))
}

func (r *replica) awaitPush(reason string) (message string) {
	r.t.Helper()
	eventually(r.t, "the push", func() error {
		entries, err := observe.Logged(r.ID, observe.Push)
		if len(entries) == 0 || entries[len(entries)-1].Reason != reason {
			return fmt.Errorf("its tries are %+v (%w)", entries, err)
		}
		message = entries[len(entries)-1].Message
		return nil
	})
	return message
}

// coldStart expects a reason, and removes the pod before it is captured.
func (w *workload) coldStart(reason, says string) {
	w.t.Helper()
	cold := w.start()
	cold.expect(observe.Start, reason, says)
	cold.remove()
}

func (w *workload) expectEmptyStore() {
	w.t.Helper()
	eventually(w.t, "an empty store", func() error {
		if left, _ := filepath.Glob("/var/lib/rekindle/staging/*"); len(left)+len(w.snapshots()) > 0 {
			return fmt.Errorf("it has %q and %v", left, w.snapshots())
		}
		return nil
	})
}

func TestFetchStartsWithTheSandboxAndServesEveryPod(t *testing.T) {
	p := share(t)
	w := newWorkload(t, slowProbe).setup("import numpy; weights = numpy.arange(1 << 20)")
	w.pod.Labels = map[string]string{"pod-template-hash": "abc"}
	token := w.pushed()

	var chunks atomic.Int64
	release := make(chan struct{})
	p.Set(proxy.OnChunks(func(w http.ResponseWriter, _ *http.Request, body []byte) {
		chunks.Add(1)
		<-release
		_, _ = w.Write(body)
	}))
	var replicas []*replica
	for range 10 {
		replicas = append(replicas, w.create())
	}
	eventually(t, "the download, before any container starts", func() error {
		if chunks.Load() == 0 {
			return errors.New("it has not begun")
		}
		return nil
	})
	var starts sync.WaitGroup
	for _, r := range replicas {
		starts.Go(func() { _ = r.Start(t.Context()) })
	}
	close(release)
	starts.Wait()
	for _, r := range replicas {
		r.expect(observe.Start, "Restored", "MiB mapped")
		assert.Equal(t, "token", r.token(), token)
	}
	assert.Equal(t, "fetches", metric(t, `rekindle_fetches_total{reason="Fetched"}`), 1)
	assert.Equal(t, "pushes", metric(t, `rekindle_pushes_total{reason="Pushed"}`), 1)
	assert.Equal(t, "bytes that were fetched", metric(t, "rekindle_fetched_bytes_total"), metric(t, "rekindle_pushed_bytes_total"))

	// The hint only starts a download.
	w.forget()
	different := w.variant(t).env("LOG_LEVEL", "debug").create()
	eventually(t, "the download", func() error {
		if len(w.snapshots()) == 0 {
			return errors.New("it has not ended")
		}
		return nil
	})
	assert.Must(t, different.Start(t.Context()))
	different.expect(observe.Start, "SnapshotMismatch", "env LOG_LEVEL differs")
}

func TestBadRegistryMeansAColdStart(t *testing.T) {
	p := share(t)
	w := newWorkload(t, slowProbe)
	token := w.pushed()
	other := newWorkload(t, slowProbe)
	keys := filepath.Join(p.Config.RegistryDir, "keys")

	t.Run("down", func(t *testing.T) {
		stopService(t, testenv.Registry)
		w.variant(t).coldStart("RegistryUnavailable", "cannot be used")
	})
	p.Set(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	w.coldStart("RegistryUnavailable", "did not answer within 2s")
	p.Set(nil)
	assert.Must(t, testenv.Rekindled.Restart(t.Context())) // which ends that look-up

	good := readFile(t, keys)
	assert.Must(t, os.Remove(keys))
	succeed(t, []string{"rekindle", "keys", "create", "--file", keys})
	w.coldStart("SnapshotUntrusted", "which this node does not have")
	assert.Must(t, os.WriteFile(keys, []byte(good), 0o600))

	// Every tag leads to the first namespace's snapshot.
	var genuine atomic.Value
	p.Set(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/manifests/auto-") {
			genuine.CompareAndSwap(nil, r.URL.Path)
			r.URL.Path = genuine.Load().(string)
		}
		proxy.OnChunks(func(http.ResponseWriter, *http.Request, []byte) { panic(http.ErrAbortHandler) })(w, r, next)
	})
	w.coldStart("FetchTooSlow", "goes on for the next pod")
	other.coldStart("SnapshotUntrusted", "another namespace")
	w.expectEmptyStore()
	other.expectEmptyStore()

	release := make(chan struct{})
	p.Set(proxy.OnChunks(func(w http.ResponseWriter, _ *http.Request, body []byte) {
		_, _ = w.Write(body[:len(body)/2])
		<-release
		_, _ = w.Write(body[len(body)/2:])
	}))
	w.coldStart("FetchTooSlow", "the cold start that it recorded")
	close(release)
	assert.Equal(t, "the next pod's token", w.clone().token(), token)
	w.forget()

	p.Set(proxy.OnChunks(func(w http.ResponseWriter, _ *http.Request, body []byte) {
		body[len(body)/2] ^= 1
		_, _ = w.Write(body)
	}))
	w.coldStart("SnapshotDamaged", "the registry's snapshot is damaged")
	w.expectEmptyStore()
	p.Set(nil)
	replacement := w.pushed()
	assert.Equal(t, "the token after the next capture", w.clone().token(), replacement)
}

func TestPushIsTriedAgain(t *testing.T) {
	p := share(t)
	p.Set(proxy.Refusing(http.MethodPatch, http.StatusInsufficientStorage, "no space left on device"))
	w := newWorkload(t, warmProbe)
	source := w.source()
	contains(t, source.awaitPush("PushFailed"), "no space left")
	assert.Equal(t, "a local clone's token", w.clone().token(), source.token())
	succeed(t, words("rekindle doctor"), "is not in the registry yet")
	p.Set(nil)
	source.awaitPush("Pushed")
	succeed(t, words("rekindle snapshots"), "Pushed")
}

func TestNameThatAnotherNodeUsesAgain(t *testing.T) {
	share(t)
	w := newWorkload(t, slowProbe, httpLifecycle)
	w.pod.Annotations[checkpointKey] = "warm"
	first := w.source()
	first.awaitPush("Pushed")
	archive := filepath.Join(t.TempDir(), "first.tar")
	rekindle(t, "export", w.snapshots()[0].ID, archive)
	token := w.pushed()

	// The node has the older snapshot of the name, and the registry the newer.
	rekindle(t, "import", archive)
	by := w.variant(t)
	by.pod.Annotations = map[string]string{restoreFromKey: "warm"}
	clone := by.clone()
	assert.Equal(t, "token", clone.token(), token)
	clone.check("events[-1] == 'restored'")

	t.Run("the registry cannot confirm it", func(t *testing.T) {
		stopService(t, testenv.Registry)
		by.variant(t).coldStart("RegistryUnavailable", "may have been used again")
	})
	rekindle(t, "rm", "--from-registry", w.snapshots()[0].ID)
	by.coldStart("NoSnapshot", "The registry has none")
}

func TestRegistryGivesUpASnapshotThatNoLongerFits(t *testing.T) {
	share(t)
	w := newWorkload(t, slowProbe)
	w.variant(t).link("DB", "10.0.0.1").pushed()
	moved := w.variant(t).link("DB", "10.0.0.2")
	token := moved.pushed()
	assert.Equal(t, "token", moved.clone().token(), token)
}

func TestHostVolumeKeepsASnapshotOnItsNode(t *testing.T) {
	share(t)
	w := newWorkload(t, warmProbe)
	w.container.Mounts = append(w.container.Mounts, &runtimeapi.Mount{HostPath: t.TempDir(), ContainerPath: "/host"})
	w.source()
	succeed(t, words("rekindle snapshots"), "NotShared")
	w.forget()
	w.coldStart("NoSnapshot", "The registry has none")
}

func TestImport(t *testing.T) {
	w := newWorkload(t, warmProbe).setup("import numpy; weights = numpy.arange(1 << 20)")
	token := w.source().token()
	archive := filepath.Join(t.TempDir(), "checkpoint.tar")
	id := w.snapshots()[0].ID
	rekindle(t, "export", id, archive)
	w.forget()
	fail(t, []string{"rekindle", "import", archive}, "not signed", "--allow-unsigned")
	w.expectEmptyStore()
	succeed(t, []string{"rekindle", "import", "--allow-unsigned", archive}, id)
	clone := w.start()
	clone.expect(observe.Start, "Restored", "MiB mapped")
	assert.Equal(t, "token", clone.token(), token)
}
