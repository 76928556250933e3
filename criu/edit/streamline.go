package edit

import (
	"errors"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/mnt"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Streamline edits a dump so that its restores skip work that would change nothing.
func Streamline(dir string) error {
	tables, err := image.Glob(dir, "mountpoints")
	for _, table := range tables {
		err = errors.Join(err, skipEmptyTmpfs(dir, table))
	}
	return err
}

// skipEmptyTmpfs spares a run of tar and gzip for each masked directory. CRIU mounts a file system
// of the type AUTO by its name and options, and fills it with nothing.
func skipEmptyTmpfs(dir, table string) error {
	mounts, err := image.ReadEntries(table, &mnt.MntEntry{})
	if err != nil {
		return err
	}
	for _, m := range mounts {
		if m.GetSbFlags()&unix.MS_RDONLY != 0 && readSkeleton(dir, m).untouched() {
			m.Fstype, m.Fsname = new(uint32(mnt.Fstype_AUTO)), new("tmpfs")
		}
	}
	return image.WriteEntries(table, "MNTS", mounts...)
}

// untouched reports whether a tmpfs is as a new one.
func (s skeleton) untouched() bool {
	return len(s) == 1 && s[0].Uid == 0 && s[0].Gid == 0 && s[0].Mode == unix.S_ISVTX|0o777
}
