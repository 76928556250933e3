package criu

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/cgroup"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/mnt"
	"golang.org/x/sys/unix"
)

// Streamline edits a dump so that its restores skip work that would change nothing. plainCgroups
// means that they may leave the cgroups to runc.
func Streamline(dir string) (plainCgroups bool, err error) {
	tables, err := imagesNamed(dir, "mountpoints")
	for _, table := range tables {
		err = errors.Join(err, skipEmptyTmpfs(dir, table))
	}
	groups, readErr := readSingle(filepath.Join(dir, "cgroup.img"), &cgroup.CgroupEntry{})
	return readErr == nil && arePlain(groups), err
}

// arePlain fails for a cgroup namespace, and for cgroups that the container has made. Only CRIU brings those back.
func arePlain(groups *cgroup.CgroupEntry) bool {
	for _, controller := range groups.GetControllers() {
		if slices.ContainsFunc(controller.GetDirs(), func(dir *cgroup.CgroupDirEntry) bool { return len(dir.GetChildren()) > 0 }) {
			return false
		}
	}
	return len(groups.GetSets()) == 1 && !slices.ContainsFunc(groups.GetSets()[0].GetCtls(), func(member *cgroup.CgMemberEntry) bool { return member.CgnsPrefix != nil })
}

// skipEmptyTmpfs spares a run of tar and gzip for each masked directory. CRIU mounts a file system
// of the type AUTO by its name and options, and fills it with nothing.
func skipEmptyTmpfs(dir, table string) error {
	mounts, err := readEntries(table, &mnt.MntEntry{})
	if err != nil {
		return err
	}
	for _, m := range mounts {
		if m.GetFstype() == uint32(mnt.Fstype_TMPFS) && m.ExtKey == nil && m.GetSbFlags()&unix.MS_RDONLY != 0 && m.GetRoot() == "/" &&
			holdsOnlyItsRoot(filepath.Join(dir, fmt.Sprintf("tmpfs-dev-%d.tar.gz.img", m.GetRootDev()))) {
			m.Fstype, m.Fsname = new(uint32(mnt.Fstype_AUTO)), new("tmpfs")
		}
	}
	return writeEntries(table, "MNTS", mounts...)
}

// holdsOnlyItsRoot also wants that as a new tmpfs has it.
func holdsOnlyItsRoot(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if err != nil {
		return false
	}
	content := tar.NewReader(unzipped)
	root, err := content.Next()
	_, end := content.Next()
	return err == nil && errors.Is(end, io.EOF) && root.Uid == 0 && root.Gid == 0 && root.Mode == unix.S_ISVTX|0o777
}
