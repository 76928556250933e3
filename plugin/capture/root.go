package capture

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// holdRoot keeps the container's files readable until release. Its libraries are read after the thaw, when it may have exited.
func (j *job) holdRoot() (release func(), err error) {
	// Without its namespace, a root loses the mounts below it.
	mounts, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", j.Target.PID))
	if err != nil {
		return nil, fmt.Errorf("open the container's mount namespace: %w", err)
	}
	j.root, err = os.OpenFile(fmt.Sprintf("/proc/%d/root", j.Target.PID), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		mounts.Close()
		return nil, fmt.Errorf("open the container's root: %w", err)
	}
	return func() {
		j.root.Close()
		mounts.Close()
	}, nil
}

// containerRoot is valid from just before the freeze to the end of the commit.
func (j *job) containerRoot() string { return fmt.Sprintf("/proc/self/fd/%d", j.root.Fd()) }
