package record

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// Root is the node's state directory, which a reboot empties.
type Root string

// Dir is the directory of one container.
type Dir string

// Container returns a container's directory, which need not exist.
func (r Root) Container(id string) Dir {
	return Dir(filepath.Join(string(r), "containers", filepath.Base(id)))
}

// Containers lists the IDs that have a directory.
func (r Root) Containers() ([]string, error) {
	return disk.Names(filepath.Join(string(r), "containers"))
}

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }

// ControlDir is the source of the container's control directory, unless its pod brings one.
func (d Dir) ControlDir() string { return d.file("control") }

// CRIUConfig is the path of the container's CRIU configuration file.
func (d Dir) CRIUConfig() string { return d.file("criu.conf") }

// FreezeRecord exists while a capture may have the container frozen.
func (d Dir) FreezeRecord() string { return d.file("freeze.json") }

// GPURecord exists while a capture may have taken the container's GPU from it.
func (d Dir) GPURecord() string { return d.file("gpu.json") }

// BlindRecord lists the sockets in which a capture has seen an empty datagram.
func (d Dir) BlindRecord() string { return d.file("blind.json") }

// WithdrawnRecord exists while a capture may have taken watches out of the container's epolls.
func (d Dir) WithdrawnRecord() string { return d.file("withdrawn.json") }

// WaitersRecord lists the calls that the last freeze found threads in.
func (d Dir) WaitersRecord() string { return d.file("waiters.json") }

// GuardGate is there while a clone's mapped memory needs its guard.
func (d Dir) GuardGate() string { return d.file("guard") }

// GuardLog has that guard's errors.
func (d Dir) GuardLog() string { return d.file("guard.log") }

// MarkSignalled records that the container has been sent a signal, as it is when it is stopped.
// One without a directory is not Rekindle's concern.
func (d Dir) MarkSignalled() { _ = os.WriteFile(d.file("signalled"), nil, 0o600) }

// Signalled reports whether MarkSignalled has been called.
func (d Dir) Signalled() bool {
	_, err := os.Stat(d.file("signalled"))
	return err == nil
}

// MarkExecuted records a program that is about to be run in the container from outside, unless one is on record.
func (d Dir) MarkExecuted(program string) error {
	if d.Executed().Program != "" {
		return nil
	}
	return disk.Write(d.file("executed.json"), match.Exec{Program: program, At: time.Now()})
}

// Executed is zero until MarkExecuted has been called.
func (d Dir) Executed() match.Exec {
	first, _ := disk.Read[match.Exec](d.file("executed.json"))
	return first
}

// MountControlDir makes the control directory. It is a file system of its own, so that a container
// cannot fill the node's /run through it.
func (d Dir) MountControlDir() error {
	if err := os.MkdirAll(d.ControlDir(), 0o700); err != nil {
		return err
	}
	const options = "size=16m,nr_inodes=4096,mode=0777"
	if err := unix.Mount("tmpfs", d.ControlDir(), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount the control directory: %w", err)
	}
	return nil
}

// Remove removes all that there is of the directory.
func (d Dir) Remove() error {
	err := unix.Unmount(d.ControlDir(), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("unmount the control directory: %w", err)
	}
	return os.RemoveAll(string(d))
}

// StateFile holds the container's state, which only the daemon reads.
func (d Dir) StateFile() string { return d.file("state.json") }
