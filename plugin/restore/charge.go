package restore

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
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
	own, ownErr := memoryCgroup("/proc/self/cgroup")
	sandbox, sandboxErr := memoryCgroup(r.sandboxProc("cgroup"))
	if err := errors.Join(ownErr, sandboxErr); err != nil {
		return err
	}
	if err := sandbox.join(); err != nil {
		return err
	}
	return errors.Join(lay(), own.join())
}

func memoryCgroup(membershipFile string) (cgroup, error) {
	memberships, err := os.ReadFile(membershipFile)
	var unified string
	for line := range strings.Lines(string(memberships)) {
		switch controllers, path := parseMembership(line); {
		case slices.Contains(strings.Split(controllers, ","), "memory"):
			return cgroup(filepath.Join(cgroupRoot, controllers, path)), nil
		case controllers == "":
			unified = path
		}
	}
	return cgroup(filepath.Join(cgroupRoot, unified)), err
}

func (g cgroup) join() error { return os.WriteFile(g.file("cgroup.procs"), []byte("0"), 0) }
