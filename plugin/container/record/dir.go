package record

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Root is the node's state directory, which a reboot empties.
type Root string

// Dir is the directory of one container.
type Dir string

// Container returns a container's directory, which need not exist.
func (s Root) Container(id string) Dir {
	return Dir(filepath.Join(string(s), "containers", filepath.Base(id)))
}

// Containers lists the IDs that have a directory.
func (s Root) Containers() ([]string, error) {
	return disk.Names(filepath.Join(string(s), "containers"))
}

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }

// ControlDir is the source of the container's control directory, unless its pod brings one.
func (d Dir) ControlDir() string { return d.file("control") }

// CRIUConfig is the path of the container's CRIU configuration file.
func (d Dir) CRIUConfig() string { return d.file("criu.conf") }

// FreezeRecord exists while a capture may have the container frozen.
func (d Dir) FreezeRecord() string { return d.file("freeze.json") }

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

// Create makes the directory, for root alone.
func (d Dir) Create() error { return os.MkdirAll(string(d), 0o700) }

// MountControlDir makes the control directory. It is a file system of its own, so that a container
// cannot fill the node's /run through it.
func (d Dir) MountControlDir() error {
	if err := os.MkdirAll(d.ControlDir(), 0o700); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", d.ControlDir(), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "size=16m,nr_inodes=4096,mode=0777"); err != nil {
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

// Plan reads the plan. Containers of pods that did not opt in have none.
func (d Dir) Plan() (Plan, error) { return disk.Read[Plan](d.file("plan.json")) }

// WritePlan replaces the plan.
func (d Dir) WritePlan(p Plan) error { return disk.Write(d.file("plan.json"), p) }

// Result reads the result, which exists once the runtime's create is over.
func (d Dir) Result() (Result, error) { return disk.Read[Result](d.file("result.json")) }

// WriteResult replaces the result.
func (d Dir) WriteResult(r Result) error { return disk.Write(d.file("result.json"), r) }

// Progress reads the progress, which is zero until it is first written.
func (d Dir) Progress() (Progress, error) {
	progress, err := disk.Read[Progress](d.file("progress.json"))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return progress, err
}

// WriteProgress replaces the progress.
func (d Dir) WriteProgress(p Progress) error { return disk.Write(d.file("progress.json"), p) }

// Bundle is a container as the real runtime sees it.
type Bundle struct {
	Spec   *specs.Spec
	Rootfs string
	Mounts mounts.List
}

// OpenBundle reads the spec of the container that p and d belong to.
func (d Dir) OpenBundle(p Plan, c runc.Container, snapshots store.Store) (Bundle, error) {
	spec, err := c.Spec()
	if err != nil {
		return Bundle{}, err
	}
	b := Bundle{Spec: spec, Rootfs: c.Rootfs(spec)}
	b.Mounts, err = mounts.Classify(spec.Mounts, b.Rootfs, mounts.Owner{
		PodUID: p.Pod.UID, SandboxID: p.SandboxID, ContainerID: p.ContainerID,
		ControlDir: d.ControlDir(), PagesDir: snapshots.Checkout(p.ContainerID).PagesDir(),
	})
	return b, err
}
