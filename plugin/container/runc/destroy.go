package runc

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// Destroy removes all that a restore has made, however far it came. cgroups are the container's
// directories: a runc that was killed has kept no record of them.
func (c Container) Destroy(cgroups []kernel.Cgroup) error {
	// A CRIU whose runc was killed waits for ever, and keeps the process that it traces from ending.
	for _, cgroup := range cgroups {
		cgroup.Kill()
	}
	if err := c.unmountLeftovers(); err != nil {
		return err
	}
	if err := c.Delete(); err != nil {
		return err
	}
	var err error
	for _, cgroup := range cgroups {
		err = errors.Join(err, cgroup.Remove(cleanupGrace))
	}
	return err
}

// unmountLeftovers comes first because `runc delete` removes runc's state recursively. During a
// restore that holds a mount of the container's root, and for a moment its volumes.
func (c Container) unmountLeftovers() error {
	bundle, _ := filepath.EvalSymlinks(c.Bundle) // containerd may have removed it
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		inState := strings.Contains(m.Mountpoint+"/", "/"+c.ID+"/criu-root/")
		inRootfs := bundle != "" && strings.HasPrefix(m.Mountpoint, bundle+"/rootfs/")
		return !inState && !inRootfs, false
	})
	for _, m := range slices.Backward(mounts) {
		failed := syscall.Unmount(m.Mountpoint, syscall.MNT_DETACH)
		if failed != nil && !errors.Is(failed, syscall.EINVAL) && !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("unmount %s: %w", m.Mountpoint, failed))
		}
	}
	return err
}
