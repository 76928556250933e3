package capture

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/memory"
	"github.com/rekindle-dev/rekindle/criu/reseed"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Commit makes a snapshot of the dump. It has all the work that can wait until after the thaw.
func (j *Job) Commit() (store.Snapshot, error) {
	for _, step := range []func() error{j.layOutPages, j.aimTimers, j.writeNotes, j.findGenerators, j.mapMemory, j.noteLogFormat} {
		if err := step(); err != nil {
			return store.Snapshot{}, asUnsupported(err)
		}
	}
	if err := disk.Write(j.draft.Spec(), j.bundle.Spec); err != nil {
		return store.Snapshot{}, err
	}

	j.node.committing.Lock()
	defer j.node.committing.Unlock()
	size := files.DiskUsage(string(j.draft.Dir))
	if err := j.node.store.MakeRoom(j.quota(), size, size); err != nil {
		return store.Snapshot{}, err
	}
	snap, err := j.draft.Commit(j.request.Plan.Pod.Namespace, j.manifest)
	if err != nil {
		return snap, fmt.Errorf("commit the snapshot: %w", err)
	}
	j.committed = true
	if err := j.node.store.Supersede(snap); err != nil {
		slog.Warn("an older snapshot stays", "snapshot", snap.ID, "error", err)
	}
	return snap, nil
}

// layOutPages gives the page files their last form. A clone's dump first gets the pages that it maps from its own snapshot.
func (j *Job) layOutPages() error {
	fold := memory.Fold
	if j.keeps() && j.manifest.Settings.Memory != settings.MemoryCopy {
		fold = memory.Inherit // the earlier snapshot is spent, and its successor is waiting
		j.draft.Earlier = j.predecessor()
	}
	if err := fold(j.draft.Images(), settings.PagesMountPoint, j.pagesDir()); err != nil {
		return fmt.Errorf("fold in the mapped pages: %w", err)
	}
	if j.manifest.Settings.Memory != settings.MemoryCopy {
		if err := memory.Align(j.draft.Images()); err != nil {
			return fmt.Errorf("align the pages: %w", err)
		}
	}
	j.draft.BeginWriteBack()
	return nil
}

// writeNotes records where a restore must put the clone's own variables and tokens.
func (j *Job) writeNotes() (err error) {
	renewed := j.manifest.Settings.PerPodEnv
	if j.keeps() {
		renewed = slices.Concat(renewed, j.request.Result.Facts.Downward)
	}
	source := edit.Source{
		Locate: image.InRoot(j.root), Frozen: j.frozen, Tokens: j.tokens, Attributes: j.attributes, Carried: j.carried,
		Variables: fingerprint.PerPodVariables(j.bundle.Spec.Process.Env, renewed),
		NextPID:   j.nextPID,
	}
	// A StatefulSet's next pod has the same name. Searching for that would read all of Python's memory twice.
	if j.keeps() && strings.HasPrefix(j.manifest.Workload, "statefulset/") && !slices.Contains(renewed, "HOSTNAME") {
		delete(source.Variables, "HOSTNAME")
	}
	j.evidence.HeldTokens, err = edit.WriteNotes(context.Background(), j.draft.Images(), source)
	return err
}

// findGenerators records what each restore must reseed, and refuses a dump in which that is not all.
func (j *Job) findGenerators() error {
	if j.keeps() {
		return nil // there is one copy, which draws on as it would have
	}
	locate := image.InRoot(j.root)
	dump := reseed.Dump{Dir: j.draft.Images(), Locate: locate, Started: j.manifest.Started, Frozen: j.manifest.Created}
	// A dump that is made is worth finishing, and the search has a limit of its own.
	found, err := reseed.Find(context.Background(), dump)
	if err != nil {
		return err
	}
	j.standing.Generators = found.Unproven
	if err := j.judge(); err != nil {
		return err
	}
	return disk.Write(j.draft.Generators(), found)
}

// mapMemory adds the form of the images in which memory is mapped, and not copied.
func (j *Job) mapMemory() error {
	if err := edit.Streamline(j.draft.Images()); err != nil {
		return err
	}
	if err := edit.MarkReservations(j.draft.Images()); err != nil {
		return err
	}
	if j.manifest.Settings.Memory == settings.MemoryCopy {
		return nil
	}
	mapped, err := memory.Derive(j.draft.Images(), j.draft.MappedImages(), settings.PagesMountPoint, j.attributes)
	if err != nil {
		// The dump as it is restores more slowly, and just as well.
		slog.Warn("memory is copied instead of mapped", "containerID", j.manifest.ContainerID, "error", err)
		return os.RemoveAll(j.draft.MappedImages())
	}
	j.manifest.PageFiles = mapped.PageFiles
	j.manifest.MappedBytes = mapped.Bytes
	return nil
}
