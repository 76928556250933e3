package nri

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/restore"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// followRestore does what the runtime has left, to be quick.
func (g *gate) followRestore() {
	logFailure("remove a restore's images", g.d.store.Checkout(g.id).Trim())
	if g.state.Running() {
		result := g.result
		clone := metrics.Clone{Namespace: g.pod.Namespace, Pod: g.pod.Name, Container: g.name}
		g.d.metrics.WatchClone(g.alive, clone, func(ctx context.Context) (int64, error) { return restore.Uncharged(ctx, result) })
	}
	if !g.progress.Counted {
		g.d.capturer.NoteUse(g.plan, g.result)
	}
	if snapshot, ok := g.d.store.Lookup(g.pod.Namespace, g.result.Snapshot); ok && !g.progress.Counted {
		logFailure("record a snapshot's use", snapshot.MarkUsed())
		if g.state.Running() && g.plan.Settings.Memory != settings.MemoryCopy {
			g.d.work.Go(func() { g.d.preload(snapshot) })
		}
	}
}

// preload brings a snapshot's mapped pages back from the disk beside a clone's first requests. It
// takes at most half of the memory that is free, so that it evicts nothing that others use.
func (d *daemon) preload(snapshot store.Snapshot) {
	if _, running := d.preloads.LoadOrStore(snapshot.ID, true); running {
		return
	}
	defer d.preloads.Delete(snapshot.ID)
	read, err := snapshot.Preload(d.ctx, freeMemory()/2)
	if read > 0 {
		slog.Info("preloaded", "snapshot", snapshot.ID, "bytes", read, "error", err)
	}
}

func freeMemory() int64 {
	meminfo, _ := os.ReadFile("/proc/meminfo") // then nothing is preloaded
	_, value, _ := strings.Cut(string(meminfo), "MemFree:")
	var kibibytes int64
	_, _ = fmt.Sscan(value, &kibibytes)
	return kibibytes << 10
}
