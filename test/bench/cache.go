package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A cacheState is how a round finds a dump. It is set each time, because a kernel may drop pages by itself.
type cacheState func(*os.File) error

func warm(f *os.File) error {
	_, err := io.Copy(io.Discard, f)
	return err
}

func emptied(f *os.File) error {
	return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
}

// settleDisk keeps what one round has written or deleted from being paid for by the next.
func settleDisk() {
	if dir, err := os.Open("/var/lib"); err == nil {
		_, _ = unix.Syncfs(int(dir.Fd())), dir.Close() // then the spread shows it
	}
}

func (state cacheState) set(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(state(f), f.Close())
	})
}
