package restore

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

// removeStaleFiles removes the probe and action files that an earlier container left in a volume.
func (c *creation) removeStaleFiles() error {
	chosen := c.plan.Settings
	for _, path := range append(chosen.ActionFiles(), chosen.ProbeFile()) {
		if path == "" {
			continue
		}
		m, within, ok, err := c.Mounts.LocateName(c.Rootfs, path)
		if err == nil && ok && writable(m) && within != "." {
			err = c.asUser(m).RemoveFile(within)
		}
		if err != nil {
			return fmt.Errorf("remove %q, which an earlier container left: %w", path, err)
		}
	}
	// A cold process would take an earlier clone's identity file for its own.
	if control, err := c.openControlDir(); err == nil {
		defer control.Close()
		_ = control.Remove(inControlDir(settings.IdentityFile)) // there rarely is one
	}
	return nil
}

// asUser reaches into a volume with no more rights than the container has.
func (c *creation) asUser(m mounts.Mount) hooks.Volume {
	process := c.Spec.Process
	return hooks.Volume{
		Dir: m.Source, UID: process.User.UID, GID: process.User.GID, Groups: process.User.AdditionalGids,
		OverridesModes: process.Capabilities != nil && slices.Contains(process.Capabilities.Effective, "CAP_DAC_OVERRIDE"),
	}
}

func writable(m mounts.Mount) bool {
	return !m.ReadOnly() && (m.Kind == mounts.Scratch || m.Outlives())
}

// checkNotReleased is needed because a clone that finds its postRestore file would not wait for it.
func (r *restoration) checkNotReleased(context.Context) error {
	for _, action := range r.snapshot.Settings.RestoreActions() {
		if action.File == nil {
			continue
		}
		if _, err := r.lstat(action.File.Path); err == nil {
			return reason.PostRestoreFailed.Because("the postRestore file %q exists before the restore; remove it from the image or the volume", action.File.Path)
		}
	}
	return nil
}

// tellFailure follows ai-dynamo/snapshot's protocol. Nothing waits for the file, so it may fail.
func (r *restoration) tellFailure() {
	file := r.snapshot.Settings.RestoreFailedFile()
	if file == "" {
		return
	}
	if control, err := r.openControlDir(); err == nil {
		defer control.Close()
		if f, err := control.OpenFile(inControlDir(file), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			f.Close()
		}
	}
}
