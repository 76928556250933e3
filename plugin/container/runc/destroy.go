package runc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
)

// Destroy removes all that a restore has made, however far it came. cgroups are the container's
// directories: a runc that was killed has kept no record of them.
func (c Container) Destroy(cgroups []string) error {
	// A CRIU whose runc was killed waits for ever, and keeps the process that it traces from ending.
	for _, dir := range cgroups {
		killAll(dir)
	}
	if err := c.unmountScaffolding(); err != nil {
		return err
	}
	if err := c.Delete(); err != nil {
		return err
	}
	var err error
	for _, dir := range cgroups {
		err = errors.Join(err, removeCgroup(dir))
	}
	return err
}

// unmountScaffolding comes first because `runc delete` removes runc's state recursively. During a
// restore that holds a mount of the container's root, and for a moment its volumes.
func (c Container) unmountScaffolding() error {
	bundle, _ := filepath.EvalSymlinks(c.Bundle) // containerd may have removed it
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return !strings.Contains(m.Mountpoint+"/", "/"+c.ID+"/criu-root/") && (bundle == "" || !strings.HasPrefix(m.Mountpoint, bundle+"/rootfs/")), false
	})
	for _, m := range slices.Backward(mounts) {
		if unmountErr := syscall.Unmount(m.Mountpoint, syscall.MNT_DETACH); unmountErr != nil && !errors.Is(unmountErr, syscall.EINVAL) && !errors.Is(unmountErr, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("unmount %s: %w", m.Mountpoint, unmountErr))
		}
	}
	return err
}

func removeCgroup(dir string) error {
	for deadline := time.Now().Add(cleanupGrace); ; time.Sleep(5 * time.Millisecond) {
		err := syscall.Rmdir(dir)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("remove the cgroup %s: %w", dir, err)
		}
		killAll(dir)
	}
}

func killAll(cgroup string) {
	procs, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs")) // one that is gone has none
	for field := range strings.FieldsSeq(string(procs)) {
		if pid, err := strconv.Atoi(field); err == nil && pid > 1 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}
