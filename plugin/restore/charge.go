package restore

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// worthCharging is the size from which files in memory are worth the time that a move between cgroups takes.
const worthCharging = 1 << 20

// chargedToPod runs lay in the sandbox's memory cgroup if it writes much of tarFile to memory. A
// tmpfs charges whoever writes, so the files would otherwise count against no limit of the pod.
func (r *restoration) chargedToPod(tarFile, dir string, lay func() error) error {
	var filesystem unix.Statfs_t
	info, err := os.Stat(tarFile)
	if err := errors.Join(err, unix.Statfs(dir, &filesystem)); err != nil {
		return err
	}
	if filesystem.Type != unix.TMPFS_MAGIC || info.Size() < worthCharging {
		return lay()
	}
	own, ownErr := kernel.Self.MemoryCgroup()
	sandbox, sandboxErr := kernel.SandboxOf(r.Spec).MemoryCgroup()
	if err := errors.Join(ownErr, sandboxErr); err != nil {
		return err
	}
	if err := sandbox.Join(); err != nil {
		return err
	}
	return errors.Join(lay(), own.Join())
}
