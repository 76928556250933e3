package files

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const privateEnv = "REKINDLE_TEST_PRIVATE_MOUNTS"

// TestMain starts over in a mount namespace of its own, so that no mount outlives the tests.
func TestMain(m *testing.M) {
	runtime.LockOSThread()
	if os.Getenv(privateEnv) == "" && unix.Unshare(unix.CLONE_NEWNS) == nil {
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			panic(err)
		}
		panic(unix.Exec("/proc/self/exe", os.Args, append(os.Environ(), privateEnv+"=1")))
	}
	unix.Umask(0o022)
	os.Exit(m.Run())
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if err != nil {
			t.Fatalf("step %d: %v", i+1, err)
		}
	}
}

// tree is a directory that a test works in.
type tree string

func newTree(t *testing.T) tree {
	t.Helper()
	if os.Getenv(privateEnv) == "" {
		t.Skip("needs root, to mount and to change owners")
	}
	dir := t.TempDir()
	var stat unix.Statfs_t
	must(t, unix.Statfs(dir, &stat))
	if stat.Type == unix.OVERLAYFS_SUPER_MAGIC { // which cannot hold another overlay's upper directory
		mount(t, "tmpfs", dir, 0, "mode=755")
	}
	return tree(dir)
}

func mount(t *testing.T, fsType, dir string, flags uintptr, options string) {
	t.Helper()
	must(t, unix.Mount(fsType, dir, fsType, flags, options))
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
}

func (d tree) at(name string) string { return filepath.Join(string(d), name) }

func (d tree) mkdir(name string) error { return os.MkdirAll(d.at(name), 0o755) }

func (d tree) write(name, content string) error {
	if err := d.mkdir(filepath.Dir(name)); err != nil {
		return err
	}
	return os.WriteFile(d.at(name), []byte(content), 0o644)
}

func (d tree) link(first, name string) error { return os.Link(d.at(first), d.at(name)) }

func (d tree) setXattr(name, attribute, value string) error {
	return unix.Setxattr(d.at(name), attribute, []byte(value), 0)
}

// sparse makes a file of the size with one byte at each offset.
func (d tree) sparse(name string, size int64, offsets ...int64) error {
	f, err := os.Create(d.at(name))
	if err != nil {
		return err
	}
	defer f.Close()
	for _, offset := range offsets {
		if _, err := f.WriteAt([]byte{'x'}, offset); err != nil {
			return err
		}
	}
	return f.Truncate(size)
}

// describe has a line for each file, with all that a snapshot must keep of it.
func (d tree) describe(t *testing.T) []string {
	t.Helper()
	var lines []string
	firstNames := map[inode]string{}
	must(t, filepath.WalkDir(string(d), func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		must(t, err, unix.Lstat(path, &stat))
		name, _ := filepath.Rel(string(d), path)
		line := fmt.Sprintf("%q %o %d:%d device %x", name, stat.Mode, stat.Uid, stat.Gid, stat.Rdev)
		if name != "." {
			line += fmt.Sprint(" mtime ", stat.Mtim)
		}
		if id := (inode{stat.Dev, stat.Ino}); firstNames[id] != "" {
			line += " linked to " + firstNames[id]
		} else if !entry.IsDir() {
			firstNames[id] = name
		}
		if target, err := os.Readlink(path); err == nil {
			line += " -> " + target
		} else if entry.Type().IsRegular() {
			content, err := os.ReadFile(path)
			must(t, err)
			line += fmt.Sprintf(" content %.4x", sha256.Sum256(content))
		}
		lines = append(lines, line+xattrsOf(t, path))
		return nil
	}))
	return lines
}

func xattrsOf(t *testing.T, path string) (described string) {
	t.Helper()
	buf := make([]byte, 1024)
	size, err := unix.Llistxattr(path, buf)
	must(t, err)
	for _, attribute := range slices.Sorted(strings.SplitSeq(string(buf[:size]), "\x00")) {
		if size, err := unix.Lgetxattr(path, attribute, buf); err == nil {
			described += fmt.Sprintf(" %s=%x", attribute, buf[:size])
		}
	}
	return described
}

func (d tree) expect(t *testing.T, want []string) {
	t.Helper()
	got := d.describe(t)
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Error("missing:   ", line)
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Error("unexpected:", line)
		}
	}
}

// expectContent takes "" for a file that must not exist.
func (d tree) expectContent(t *testing.T, name, want string) {
	t.Helper()
	got, err := os.ReadFile(d.at(name))
	if string(got) != want || want == "" && !os.IsNotExist(err) {
		t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

func tarPath(t *testing.T) string { return filepath.Join(t.TempDir(), "files.tar") }

// craft writes a tar of empty entries.
func craft(t *testing.T, headers ...tar.Header) string {
	t.Helper()
	var buf bytes.Buffer
	out := tar.NewWriter(&buf)
	for _, h := range headers {
		must(t, out.WriteHeader(&h))
	}
	path := tarPath(t)
	must(t, out.Close(), os.WriteFile(path, buf.Bytes(), 0o600))
	return path
}
