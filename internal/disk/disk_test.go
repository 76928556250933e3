package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

type record struct{ Text string }

func TestReadersSeeWholeRecords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record.json")
	versions := []record{{"short"}, {strings.Repeat("long", 1<<12)}}
	if err := Write(path, versions[0]); err != nil {
		t.Fatal(err)
	}
	written := make(chan error, 1)
	go func() {
		var err error
		for i := range 100 {
			err = errors.Join(err, Write(path, versions[i%2]))
		}
		written <- err
	}()
	for len(written) == 0 {
		if got, err := Read[record](path); err != nil || got != versions[0] && got != versions[1] {
			t.Errorf("read %d bytes, %v", len(got.Text), err)
			break
		}
	}
	if err := <-written; err != nil {
		t.Fatal(err)
	}
	if got, err := Read[record](path); err != nil || got != versions[1] {
		t.Errorf("the last write is lost: %v", err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v; want mode 0600", info, err)
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "directory")
	if err := os.Mkdir(path, 0o700); err != nil {
		t.Fatal(err)
	}
	err := Write(path, record{})
	if entries, _ := os.ReadDir(dir); err == nil || len(entries) != 1 {
		t.Errorf("got %v, and left %v", err, entries)
	}
}

func TestReadTellsMissingFromDamaged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record.json")
	if _, err := Read[record](path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing: got %v", err)
	}
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Read[record](path); err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path) {
		t.Errorf("empty: got %v", err)
	}
}

func TestLockLastsUntilEveryCopyIsClosed(t *testing.T) {
	dir := t.TempDir()
	isLocked := func() bool {
		f, err := os.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		return errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
	}
	lock, err := Lock(dir)
	if err != nil {
		t.Fatal(err)
	}
	inherited, err := unix.Dup(int(lock.Fd()))
	if err := errors.Join(err, lock.Close()); err != nil || !isLocked() {
		t.Errorf("the copy does not hold the lock: %v", err)
	}
	if err := unix.Close(inherited); err != nil || isLocked() {
		t.Errorf("the lock outlived its last copy: %v", err)
	}
}

func TestFailedReplaceKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	replace := func(text string, failure error) error {
		return Replace(path, func(f *os.File) error {
			_, err := f.WriteString(text)
			return errors.Join(err, failure)
		})
	}
	if err := replace("old", nil); err != nil {
		t.Fatal(err)
	}
	err := replace("new", unix.ENOSPC)
	got, _ := os.ReadFile(path)
	if names, _ := Names(dir); !errors.Is(err, unix.ENOSPC) || string(got) != "old" || len(names) != 1 {
		t.Errorf("got %v, with %q in the file and %q in the directory", err, got, names)
	}
}
