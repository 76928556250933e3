package hooks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func fileProbe(path string) Probe   { return Probe{File: &File{Path: path}} }
func fileAction(path string) Action { return Action{File: &File{Path: path}} }

func wantExists(t *testing.T, g *guest, path string, want bool) {
	t.Helper()
	err := g.open().inRootFS(t.Context(), func(root rootFS) error {
		_, err := root.fileType(path, unix.O_NOFOLLOW)
		return err
	})
	missing := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)
	if want && err != nil || !want && !missing {
		t.Fatalf("looking for %q: %v; want found = %v", path, err, want)
	}
}

func wantEmptyFileOf(t *testing.T, path string, uid, gid uint32) {
	t.Helper()
	var stat unix.Stat_t
	must(t, unix.Lstat(path, &stat))
	if stat.Uid != uid || stat.Gid != gid || stat.Size != 0 || stat.Mode != unix.S_IFREG|0o644 {
		t.Fatalf("got owner %d:%d, size %d, mode %o; want an empty 0644 file of %d:%d",
			stat.Uid, stat.Gid, stat.Size, stat.Mode, uid, gid)
	}
}

func TestFileAsNonRootOnReadOnlyRoot(t *testing.T) {
	g := startGuest(t, guestSpec{OwnRoot: true, ReadOnlyRoot: true, UID: 1000})
	probe, action := fileProbe("/tmp/flag"), fileAction("/tmp/flag")
	defer unix.Umask(unix.Umask(0o077))

	wantError(t, g.probeOnce(t.Context(), probe), "no such file")
	wantExists(t, g, "/tmp/flag", false)
	must(t, action.Run(t.Context(), g.Target, Restored))
	wantEmptyFileOf(t, g.path("/tmp/flag"), 1000, 1000)
	must(t, g.await(t.Context(), probe, nil))
	wantExists(t, g, "/tmp/flag", true)
	must(t, RemoveFile(g.Target, "/tmp/flag"))
	wantExists(t, g, "/tmp/flag", false)

	wantError(t, g.actOnce(t.Context(), fileAction("/flag")), "read-only file system; choose")
	wantError(t, g.actOnce(t.Context(), fileAction("/tmp/no/flag")), "directory must exist")
	must(t, g.actOnce(t.Context(), fileAction("/baked")))
	wantError(t, RemoveFile(g.Target, "/baked"), "read-only")
	for _, missing := range []string{"/flag", "/tmp/no/flag", "/baked/flag"} {
		must(t, RemoveFile(g.Target, missing))
	}
	wantError(t, RemoveFile(g.Target, "/tmp/.."), "root directory")
	if umask := unix.Umask(0o077); umask != 0o077 {
		t.Errorf("the caller's umask became %o", umask)
	}
}

func TestFileActionLeavesAFileAlone(t *testing.T) {
	g := startGuest(t, guestSpec{OwnRoot: true})
	must(t, os.WriteFile(g.path("/data"), []byte("kept"), 0o600))
	var before, after unix.Stat_t
	must(t, unix.Stat(g.path("/data"), &before))
	must(t, g.actOnce(t.Context(), fileAction("/data")))
	must(t, unix.Stat(g.path("/data"), &after))
	if before != after {
		t.Fatalf("the file changed from %+v to %+v", before, after)
	}
}

func TestFileRights(t *testing.T) {
	const owner, group = 2000, 3000
	for _, tc := range []struct {
		name   string
		spec   guestSpec
		groups []uint32
		want   string
	}{
		{"owner", guestSpec{UID: owner}, nil, ""},
		{"member of the group", guestSpec{UID: 1000}, []uint32{group}, ""},
		{"another user", guestSpec{UID: 1000}, nil, "permission denied"},
		{"root", guestSpec{}, nil, ""},
		{"root without capabilities", guestSpec{NoCapabilities: true}, nil, "permission denied"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			tc.spec.OwnRoot = true
			g := startGuest(t, tc.spec)
			g.Groups = tc.groups
			must(t, os.Mkdir(g.path("/private"), 0))
			must(t, os.Chmod(g.path("/private"), 0o770))
			must(t, os.Chown(g.path("/private"), owner, group))
			must(t, os.WriteFile(g.path("/private/old"), nil, 0o644))

			wantError(t, g.probeOnce(t.Context(), fileProbe("/private/old")), tc.want)
			wantError(t, g.actOnce(t.Context(), fileAction("/private/new")), tc.want)
			wantError(t, RemoveFile(g.Target, "/private/old"), tc.want)
		})
	}
}

func TestFileInUserNamespace(t *testing.T) {
	const firstID = 100000
	g := startGuest(t, guestSpec{OwnRoot: true}, func(attr *syscall.SysProcAttr) {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: firstID, Size: 2000}}
		attr.GidMappings, attr.GidMappingsEnableSetgroups = attr.UidMappings, true
		attr.Credential = &syscall.Credential{}
	})
	g.UID, g.GID = 1000, 1001
	must(t, g.actOnce(t.Context(), fileAction("/tmp/flag")))
	wantEmptyFileOf(t, g.path("/tmp/flag"), firstID+1000, firstID+1001)

	// Init holds every capability, but only within its namespace.
	wantError(t, g.actOnce(t.Context(), fileAction("/flag")), "permission denied")
	g.UID = 2000
	wantError(t, g.actOnce(t.Context(), fileAction("/tmp/flag")), "lacks ID 2000")
}

func TestSymlinksStayInsideTheContainer(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "canary"), nil, 0o644))
	for name, target := range map[string]string{
		"absolute":   outside,
		"dot-dot":    strings.Repeat("../", 20) + outside,
		"magic link": fmt.Sprintf("/proc/%d/root%s", os.Getpid(), outside),
	} {
		t.Run(name, func(t *testing.T) {
			g := startGuest(t, guestSpec{OwnRoot: true})
			must(t, os.Symlink(target, g.path("/dir")))
			must(t, os.Symlink(target+"/canary", g.path("/link")))
			must(t, os.Symlink(target+"/new", g.path("/dangling")))

			wantError(t, g.probeOnce(t.Context(), fileProbe("/dir/canary")), "find file")
			wantError(t, g.probeOnce(t.Context(), fileProbe("/link")), "find file")
			wantError(t, g.actOnce(t.Context(), fileAction("/dir/new")), "create file")
			wantError(t, g.actOnce(t.Context(), fileAction("/dangling")), "is a symlink")
			_ = RemoveFile(g.Target, "/dir/canary")
			wantExists(t, g, "/link", true)
			must(t, RemoveFile(g.Target, "/link"))
			wantExists(t, g, "/link", false)

			if entries, _ := os.ReadDir(outside); len(entries) != 1 || entries[0].Name() != "canary" {
				t.Fatalf("the directory outside now holds %v", entries)
			}
		})
	}
}

func TestSymlinksInsideTheContainerAreFollowed(t *testing.T) {
	g := startGuest(t, guestSpec{OwnRoot: true})
	must(t, os.Symlink("/tmp", g.path("/run")))
	must(t, os.Symlink("/run/flag", g.path("/link")))
	must(t, g.actOnce(t.Context(), fileAction("/run/flag")))
	must(t, g.probeOnce(t.Context(), fileProbe("/link")))
	must(t, RemoveFile(g.Target, "/run/flag"))
	wantExists(t, g, "/tmp/flag", false)
}

func TestSpecialFilesAreNeverOpened(t *testing.T) {
	g := startGuest(t, guestSpec{OwnRoot: true})
	must(t, unix.Mkfifo(g.path("/tmp/FIFO"), 0o666))
	must(t, unix.Mknod(g.path("/tmp/device"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))))
	must(t, unix.Mknod(g.path("/tmp/socket"), unix.S_IFSOCK|0o666, 0))
	must(t, os.Mkdir(g.path("/tmp/directory"), 0o777))

	// Older kernels report O_PATH as an open too, so watch for what only real opens end with.
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	defer func() { _ = unix.Close(watch) }()
	_, err = unix.InotifyAddWatch(watch, g.path("/tmp"), unix.IN_CLOSE_WRITE|unix.IN_ACCESS|unix.IN_MODIFY)
	must(t, err)

	for _, kind := range []string{"FIFO", "device", "socket", "directory"} {
		wantError(t, g.probeOnce(t.Context(), fileProbe("/tmp/"+kind)), "is a "+kind)
		wantError(t, g.actOnce(t.Context(), fileAction("/tmp/"+kind)), "is a "+kind)
	}
	if n, _ := unix.Read(watch, make([]byte, 4096)); n > 0 {
		t.Fatal("a special file was opened")
	}
}

func TestLongestPathWorks(t *testing.T) {
	g := startGuest(t, guestSpec{OwnRoot: true})
	name := "/" + strings.Repeat("d", 255)
	must(t, os.Symlink("/", g.path(name)))
	longest := strings.Repeat(name, 15) + "/" + strings.Repeat("f", 255)
	must(t, g.actOnce(t.Context(), fileAction(longest)))
	must(t, RemoveFile(g.Target, longest))
	if err := g.probeOnce(t.Context(), fileProbe(longest)); err == nil || len(err.Error()) > 256 {
		t.Fatalf("got %v, want a short error", err)
	}
}
