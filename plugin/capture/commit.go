package capture

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/memory"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

var policies = map[settings.Memory]memory.Policy{
	settings.MemoryCopy: memory.MapNothing,
	settings.MemoryAuto: memory.MapRecognised,
	settings.MemoryMap:  memory.MapEverything,
}

// commit does all that can wait until after the thaw.
func (j *job) commit() (store.Snapshot, error) {
	if err := memory.Fold(j.draft.Images(), settings.PagesMountPoint, j.store.Checkout(j.Plan.ContainerID).PagesDir()); err != nil {
		return store.Snapshot{}, fmt.Errorf("fold in the mapped pages: %w", err)
	}
	if err := j.noteFromImages(); err != nil {
		return store.Snapshot{}, err
	}
	if err := j.findGenerators(); err != nil {
		return store.Snapshot{}, err
	}
	if err := edit.Streamline(j.draft.Images()); err != nil {
		return store.Snapshot{}, err
	}
	mapped, err := memory.Derive(j.draft.Images(), j.draft.MappedImages(), settings.PagesMountPoint, j.containerRoot(), policies[j.Plan.Settings.Memory])
	if err != nil {
		// The dump as it is restores more slowly, and just as well.
		slog.Warn("memory is copied instead of mapped", "containerID", j.Plan.ContainerID, "error", err)
		if err := os.RemoveAll(j.draft.MappedImages()); err != nil {
			return store.Snapshot{}, err
		}
	}
	j.manifest.PageFiles, j.manifest.MappedBytes = mapped.PageFiles, mapped.Bytes
	if err := disk.Write(j.draft.Spec(), j.Spec); err != nil {
		return store.Snapshot{}, err
	}
	size := files.DiskUsage(string(j.draft.Dir))
	if err := j.store.MakeRoom(j.quota, size, size); err != nil {
		return store.Snapshot{}, err
	}
	snapshot, err := j.draft.Commit(j.Plan.Pod.Namespace, j.manifest)
	if err != nil {
		return snapshot, fmt.Errorf("commit the snapshot: %w", err)
	}
	if err := j.store.Supersede(snapshot); err != nil {
		slog.Warn("an older snapshot stays", "snapshot", snapshot.ID, "error", err)
	}
	return snapshot, nil
}
