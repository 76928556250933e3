package node_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

// startUncommitted starts a source whose capture stops short of its commit, where the daemon adds
// up the store, until release is called.
func startUncommitted(t *testing.T, node *stage.Stage, w *workload) (source *replica, release func()) {
	cfg, err := config.Load(config.Path)
	must(t, err)
	node.Hold(t, stage.Step{Name: "post-dump"}, func() { source = w.start() })
	namespace := filepath.Join(cfg.StoreDir, "snapshots", "slow")
	manifest := filepath.Join(namespace, "0000000000000000", "manifest.json")
	must(t, os.MkdirAll(filepath.Dir(manifest), 0o700))
	must(t, syscall.Mkfifo(manifest, 0o600))
	writer, err := os.OpenFile(manifest, os.O_RDWR, 0)
	must(t, err)
	release = sync.OnceFunc(func() {
		must(t, os.RemoveAll(namespace))
		must(t, writer.Close())
	})
	t.Cleanup(release)
	node.Release(t)
	source.expect(observe.Restorable, "")
	return source, release
}

func TestRestoreBeforeTheCommit(t *testing.T) {
	const (
		data   = "big = bytearray(os.urandom(8 << 20)); open('/note', 'w').write(token)"
		digest = "__import__('hashlib').sha256(big).hexdigest() + open('/note').read()"
		maps   = "'/.rekindle/' in open('/proc/self/maps').read()"
	)
	node := stage.New(t)
	t.Run("is copied", func(t *testing.T) {
		w := newWorkload(t, warmProbe).setup(data)
		source, release := startUncommitted(t, node, w)
		early := w.start()
		early.expect(observe.Start, "Restored", "still being written")
		release()
		source.expect(observe.Capture, "Captured")
		late := w.clone()
		for _, clone := range []*replica{early, late} {
			equal(t, "the data", eval[string](clone, digest), eval[string](source, digest))
			equal(t, "mapped", eval[bool](clone, maps), clone == late)
		}
	})
	t.Run("needs the daemon that writes it", func(t *testing.T) {
		w := newWorkload(t, warmProbe).setup(data)
		source, release := startUncommitted(t, node, w)
		next := w.create()
		t.Cleanup(func() { must(t, testenv.Rekindled.Start(context.Background())) })
		must(t, testenv.Rekindled.Kill(t.Context()))
		must(t, next.Start(t.Context()))
		release()
		must(t, testenv.Rekindled.Start(t.Context()))
		source.expect(observe.Capture, "CaptureInterrupted")
		next.expect(observe.Start, "NoSnapshot")
		next.expect(observe.Capture, "Captured")
	})
	t.Run("is a miss if the capture is given up", func(t *testing.T) {
		w := newWorkload(t, warmProbe, "onRestoreFailure: Fail").setup(data)
		_, release := startUncommitted(t, node, w)
		next, started := w.create(), make(chan error, 1)
		node.Hold(t, stage.Step{Name: "post-restore"}, func() {
			go func() { started <- next.Start(t.Context()) }()
		})
		t.Cleanup(func() { must(t, testenv.Rekindled.Start(context.Background())) })
		must(t, testenv.Rekindled.Kill(t.Context()))
		release()
		node.Release(t)
		must(t, <-started)
		must(t, testenv.Rekindled.Start(t.Context()))
		next.expect(observe.Start, "NoSnapshot", "given up")
		next.expect(observe.Capture, "Captured")
	})
	stage.ExpectNoLeaks(t)
}
