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

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// layFiles brings back the writable layer and the captured volumes.
func (r *restoration) layFiles(ctx context.Context) error {
	layer, err := files.OpenLayer(r.Rootfs)
	if err != nil {
		return reason.Unsupported.Because("%v", err)
	}
	if pristine, err := layer.Pristine(); err != nil {
		return err
	} else if !pristine {
		return reason.Unsupported.Because("something on the node wrote to the container's root before its start, and a failed restore could not bring that back")
	}
	r.onFailure(layer.Reset)
	if err := layer.Lay(ctx, r.checkout.Dir().Layer()); err != nil {
		return fmt.Errorf("bring back the writable layer: %w", err)
	}

	for i, saved := range r.snapshot.Volumes {
		at := slices.IndexFunc(r.Mounts, func(m mounts.Mount) bool { return m.Destination == saved.Destination && m.Kind == mounts.Scratch })
		if at < 0 {
			return fmt.Errorf("the container has no volume of its own at %q", saved.Destination)
		}
		tarFile, m := r.checkout.Dir().Volume(i), r.Mounts[at]
		err := r.chargedToPod(tarFile, m.Source, func() error {
			undo, err := r.layVolume(ctx, i, m)
			r.onFailure(undo)
			return err
		})
		if conflict, ok := errors.AsType[*files.ConflictError](err); ok {
			return reason.VolumeConflict.Because("%q is in the volume already, and differs from the snapshot's; capture again, with it closed in preCheckpoint",
				filepath.Join(saved.Destination, conflict.Path))
		} else if err != nil {
			return fmt.Errorf("bring back the volume at %q: %w", saved.Destination, err)
		}
	}
	return nil
}

// layVolume brings back the snapshot's volume of that index.
func (r *restoration) layVolume(ctx context.Context, index int, m mounts.Mount) (undo func() error, err error) {
	tarFile, nothing := r.checkout.Dir().Volume(index), func() error { return nil }
	if m.FromImage {
		return files.ReplaceVolume(ctx, tarFile, m.Source)
	}
	own := r.result.Evidence.Scratch.At(m.Destination)
	var theirs snapshot.Tree
	if r.snapshot.Evidence != nil {
		theirs = r.snapshot.Evidence.Scratch.At(m.Destination)
	}
	switch {
	case own.Ignored || theirs.Ignored:
		// Whatever is there stays.
	case own.Start.Empty:
		undoRoot, err := files.LayRoot(tarFile, m.Source)
		r.onFailure(undoRoot)
		if err != nil {
			return nothing, err
		}
	case own.Start.Equal(theirs.Freeze):
		return nothing, nil
	case r.snapshot.Evidence != nil:
		// The rules have shown that the pod holds what the source started from.
		return files.MirrorVolume(ctx, tarFile, m.Source, r.checkout.Dir().Backup(index))
	default:
		if err := files.CheckSubset(ctx, tarFile, m.Source); err != nil {
			return nothing, err
		}
	}
	held := map[string]bool{}
	for _, path := range r.snapshot.Volumes[index].Held {
		held[path] = true
	}
	return files.LayVolume(ctx, tarFile, m.Source, held)
}

// removeBoundSockets removes the sockets that a failed restore made in volumes, where the cold
// start would find its address in use.
func (r *restoration) removeBoundSockets() error {
	paths, _ := edit.BoundPaths(r.checkout.Dir().Images()) // Fit has read the same image
	for _, path := range paths {
		m, within, inMount, err := r.Mounts.LocateName(r.Rootfs, path)
		if err != nil || !inMount || !writable(m) {
			continue
		}
		// The kernel stamps files by a coarser clock.
		const slack = 20 * time.Millisecond
		if info, err := r.lstat(path); err == nil && info.Mode()&fs.ModeSocket != 0 && info.ModTime().After(r.began.Add(-slack)) {
			_ = r.asUser(m).RemoveFile(within) // most servers remove a stale socket themselves
		}
	}
	return nil
}

// checkExternalFiles is needed because a process would go on reading a replaced file at its old offsets.
func (r *restoration) checkExternalFiles(context.Context) error {
	for _, file := range r.snapshot.External {
		info, err := r.lstat(file.Path)
		if err != nil || info.Size() != file.Size || !info.ModTime().Equal(file.Modified) {
			return snapshot.Differs.Because("snapshot %s does not fit: %q, which its process held open, differs", r.snapshot.ID, file.Path)
		}
	}
	return nil
}

// lstat looks at a path as the container is going to see it.
func (c *creation) lstat(path string) (fs.FileInfo, error) {
	m, within, inMount, err := c.Mounts.LocateName(c.Rootfs, path)
	source := m.Source
	switch {
	case err != nil:
		return nil, err
	case !inMount:
		source = c.Rootfs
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
