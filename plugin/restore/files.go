package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// layFiles gives the container all the files that the clone is to find.
// runHooks finds the volumes filled and the root as the image has it, and the application's changes to the root come on top.
func layFiles(ctx context.Context, c container, snap store.Snapshot, runHooks func() error, undo *undoStack) error {
	if err := checkExternalFiles(c, snap); err != nil {
		return err
	}
	layer, err := claimLayer(c.Rootfs, undo)
	if err != nil {
		return err
	}
	if err := layVolumes(ctx, c, snap, undo); err != nil {
		return err
	}
	if err := runHooks(); err != nil {
		return err
	}
	if err := layer.Lay(ctx, c.checkout.Dir().Layer()); err != nil {
		return fmt.Errorf("bring back the writable layer: %w", err)
	}
	if err := writeIdentity(c, snap.ID, undo); err != nil {
		return err
	}
	return checkNoPostRestoreFile(c.Bundle, snap.Settings.RestoreActions())
}

// checkExternalFiles is needed because a process would go on reading a replaced file at its old offsets.
func checkExternalFiles(c container, snap store.Snapshot) error {
	for _, file := range snap.External {
		info, err := lstat(c.Bundle, file.Path)
		if err != nil || (info.Size() != file.Size || !info.ModTime().Equal(file.Modified)) && !c.inUse(file.Path) {
			return snapshot.Differs.Because("snapshot %s does not fit: %q, which its process held open, differs", snap.ID, file.Path)
		}
	}
	return nil
}

// claimIPC is needed because CRIU makes the snapshot's System V objects in the pod's namespace,
// where they may collide with others, and where they would outlive a failed restore.
func claimIPC(spec *specs.Spec, imageDir string, undo *undoStack) error {
	if !image.HasSystemVIPC(imageDir) {
		return nil
	}
	namespace, _ := kernel.NamespaceOf(spec, specs.IPCNamespace)
	taken, err := namespace.HasIPCObjects()
	if err != nil {
		return err
	}
	if taken {
		return declined{reason.VolumeConflict.Because(
			"the snapshot has System V IPC objects, and so has the pod already; remove them in preCheckpoint")}
	}
	undo.push(namespace.RemoveIPCObjects)
	return nil
}

// claimLayer returns the container's layer, which a failure resets.
func claimLayer(rootfs string, undo *undoStack) (files.Layer, error) {
	layer, err := files.OpenLayer(rootfs)
	if err != nil {
		return layer, declined{reason.Unsupported.Because("%v", err)}
	}
	pristine, err := layer.Pristine()
	if err != nil {
		return layer, err
	}
	if !pristine {
		return layer, declined{reason.Unsupported.Because(
			"something on the node wrote to the container's root before its start, and a failed restore could not bring that back")}
	}
	undo.push(layer.Reset)
	return layer, nil
}

func layVolumes(ctx context.Context, c container, snap store.Snapshot, undo *undoStack) error {
	for i, saved := range snap.Volumes {
		at := slices.IndexFunc(c.Mounts, func(m mounts.Mount) bool {
			return m.Destination == saved.Destination && m.Kind == mounts.Scratch
		})
		if at < 0 {
			return fmt.Errorf("the container has no volume of its own at %q", saved.Destination)
		}
		err := chargedTo(kernel.SandboxOf(c.Spec), c.checkout.Dir().Volume(i), c.Mounts[at].Source, func() error {
			return layVolume(ctx, c, snap, i, c.Mounts[at], undo)
		})
		if conflict, ok := errors.AsType[*files.ConflictError](err); ok {
			return declined{reason.VolumeConflict.Because("%q is in the volume already, and differs from the snapshot's; "+
				"capture again, with it closed in preCheckpoint", filepath.Join(saved.Destination, conflict.Path))}
		}
		if err != nil {
			return fmt.Errorf("bring back the volume at %q: %w", saved.Destination, err)
		}
	}
	return nil
}

// layVolume brings back the snapshot's volume of that index.
func layVolume(ctx context.Context, c container, snap store.Snapshot, index int, m mounts.Mount, undo *undoStack) error {
	// undoable takes the results of a change, which may have to be undone even if it has failed.
	undoable := func(revert func() error, err error) error {
		undo.push(revert)
		return err
	}
	tarFile := c.checkout.Dir().Volume(index)
	if m.FromImage {
		return undoable(files.ReplaceVolume(ctx, tarFile, m.Source))
	}
	if snap.Is(snapshot.Kept) {
		switch some, all := c.describe(match.Use{Kept: true}).InUse(m); {
		case all:
			return nil
		case some:
			return undoable(files.LayVolume(ctx, tarFile, m.Source, nil))
		}
		// Whatever the init containers have made anew gives way to what the processes knew.
		return undoable(files.MirrorVolume(ctx, tarFile, m.Source, c.checkout.Dir().Backup(index)))
	}
	own := c.result.Evidence.Scratch.At(m.Destination)
	var source snapshot.Tree
	if snap.Evidence != nil {
		source = snap.Evidence.Scratch.At(m.Destination)
	}
	// In an ignored volume, whatever is there stays.
	if !own.Ignored && !source.Ignored {
		var err error
		switch {
		case own.Start.Empty:
			err = undoable(files.LayRoot(tarFile, m.Source))
		case own.Start.Equal(source.Freeze):
			return nil
		case snap.Evidence != nil:
			// The rules have shown that the pod holds what the source started from.
			return undoable(files.MirrorVolume(ctx, tarFile, m.Source, c.checkout.Dir().Backup(index)))
		default:
			err = files.CheckSubset(ctx, tarFile, m.Source)
		}
		if err != nil {
			return err
		}
	}
	held := map[string]bool{}
	for _, path := range snap.Volumes[index].Held {
		held[path] = true
	}
	return undoable(files.LayVolume(ctx, tarFile, m.Source, held))
}

// chargedTo runs lay in the sandbox's memory cgroup if it writes much of tarFile to memory. A tmpfs
// charges whoever writes, so the files would otherwise count against no limit of the pod.
func chargedTo(sandbox kernel.Process, tarFile, dir string, lay func() error) error {
	// Less is not worth the time that a move between cgroups takes.
	const worthCharging = 1 << 20
	var filesystem unix.Statfs_t
	info, err := os.Stat(tarFile)
	if err := errors.Join(err, unix.Statfs(dir, &filesystem)); err != nil {
		return err
	}
	if filesystem.Type != unix.TMPFS_MAGIC || info.Size() < worthCharging {
		return lay()
	}
	own, ownErr := kernel.Self.MemoryCgroup()
	pod, podErr := sandbox.MemoryCgroup()
	if err := errors.Join(ownErr, podErr); err != nil {
		return err
	}
	if err := pod.Join(); err != nil {
		return err
	}
	err = lay()
	return errors.Join(err, own.Join())
}

// removeBoundSockets removes the sockets that a failed restore made in volumes, where the cold
// start would find its address in use.
func removeBoundSockets(c container) {
	// The kernel stamps files by a coarser clock.
	const slack = 20 * time.Millisecond
	paths, _ := edit.BoundPaths(c.checkout.Dir().Images()) // Fit has read the same image
	for _, path := range paths {
		m, within, inMount, err := c.Mounts.LocateName(c.Rootfs, path)
		if err != nil || !inMount || !writable(m) {
			continue
		}
		info, err := lstat(c.Bundle, path)
		if err == nil && info.Mode()&fs.ModeSocket != 0 && info.ModTime().After(c.began.Add(-slack)) {
			_ = asUser(c.Spec.Process, m).RemoveFile(within) // most servers remove a stale socket themselves
		}
	}
}

// lstat looks at a path as the container is going to see it.
func lstat(b record.Bundle, path string) (fs.FileInfo, error) {
	m, within, inMount, err := b.Mounts.LocateName(b.Rootfs, path)
	source := m.Source
	switch {
	case err != nil:
		return nil, err
	case !inMount:
		source = b.Rootfs
	case m.Kind == mounts.Virtual:
		return nil, fs.ErrNotExist
	case within == ".":
		return os.Stat(source)
	}
	dir, err := securejoin.SecureJoin(source, filepath.Dir(within))
	if err != nil {
		return nil, err
	}
	return os.Lstat(filepath.Join(dir, filepath.Base(within)))
}
