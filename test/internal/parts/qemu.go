package parts

import (
	"context"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/debian"
)

// QEMU holds the paths of what makes and runs a virtual machine.
type QEMU struct {
	Program  string
	Firmware []string
	Mke2fs   string
}

func qemuUnder(prefix string) QEMU {
	return QEMU{
		Program:  filepath.Join(prefix, "usr/bin/qemu-system-x86_64"),
		Firmware: []string{filepath.Join(prefix, "usr/share/qemu"), filepath.Join(prefix, "usr/share/seabios")},
		Mke2fs:   filepath.Join(prefix, "usr/sbin/mke2fs"),
	}
}

// GetQEMU returns Debian's QEMU, from a prefix with libraries of its own.
func GetQEMU(ctx context.Context) (QEMU, error) {
	selection := debian.Selection{Suite: guestSuite, Packages: []string{"qemu-system-x86", "e2fsprogs"}}
	prefix, err := relinked(ctx, "qemu", "QEMU", selection, qemuUnder("").Program, qemuUnder("").Mke2fs)
	return qemuUnder(prefix), err
}
