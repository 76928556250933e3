package devices

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

// A Baseline is what runc and the hooks have made in a container before its program has run.
// A capture leaves that out, and a restore has it made anew.
type Baseline struct {
	edit.Equipment
	Layer files.Stamps `json:"layer,omitempty"`
}

// Created is a container that runc has created and not started.
type Created struct {
	PID    int
	Spec   *specs.Spec
	Rootfs string
	Mounts mounts.List
}

// Baseline looks at the container.
func (c Created) Baseline() (b Baseline, err error) {
	if HasHooks(c.Spec) {
		b.Mounts, err = c.hookMounts()
		if err != nil {
			return b, err
		}
		layer, err := files.OpenLayer(c.Rootfs)
		if err != nil {
			return b, err
		}
		b.Layer, err = layer.Stamps()
		if err != nil {
			return b, err
		}
	}
	if m, within, _ := c.Mounts.Locate("/dev"); m.Kind != mounts.Virtual || within != "." {
		return b, nil // it is a volume
	}
	dev, err := kernel.ProcessOf(c.PID).CopyMount("/dev")
	if err != nil {
		return b, err
	}
	defer dev.Close()
	b.Dev, err = listDev(fmt.Sprintf("/proc/self/fd/%d", dev.Fd()))
	return b, err
}

// These are far above the /dev of a privileged container.
const (
	maxDevEntries = 20_000
	maxDevBytes   = 1 << 20
)

func listDev(dir string) (entries []edit.DevEntry, _ error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var bytes int64
	err = fs.WalkDir(root.FS(), ".", func(name string, file fs.DirEntry, err error) error {
		// A terminal's mount point is the dump's own affair, and tar has no type for a socket.
		if err != nil || name == "." || name == "console" || file.Type() == fs.ModeSocket {
			return err
		}
		info, err := file.Info()
		if err != nil {
			return err
		}
		link, _ := root.Readlink(name) // "" for any other kind of file
		header, err := tar.FileInfoHeader(info, link)
		if err != nil {
			return err
		}
		bytes += header.Size
		if bytes > maxDevBytes || len(entries) >= maxDevEntries {
			return errors.New("the hooks have put too much into /dev")
		}
		var data []byte
		if header.Size > 0 {
			data, err = root.ReadFile(name)
		}
		header.Name = name
		entries = append(entries, edit.DevEntryOf(header, data))
		return err
	})
	return entries, err
}
