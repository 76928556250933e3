package survey

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// Holdings is what a frozen process tree holds that a dump must be told of.
type Holdings struct {
	// Files are held by descriptor.
	Files []image.HeldFile
	// UnixSockets are inode numbers. Any of them may be connected to the outside.
	UnixSockets []uint64
	// Watched are the files under inotify.
	Watched []image.Inode
	// Unlinked are files that have lost the name that they were opened by, and have another.
	Unlinked map[string]image.Inode

	nameless map[image.Inode]int64
	udp      bool
}

// NamelessBytes is the size of the files that are held and have no name left, which CRIU saves.
func (s *Holdings) NamelessBytes() (bytes int64) {
	for _, size := range s.nameless {
		bytes += size
	}
	return bytes
}

// Tree looks at init and its descendants, among pids, which are all of the container's
// processes. It returns a [Refusal] for what would make the dump fail or a clone differ.
func Tree(initPID int, pids []int) (Holdings, error) {
	s := Holdings{Unlinked: map[string]image.Inode{}, nameless: map[image.Inode]int64{}}
	tree, err := treeOf(initPID, pids)
	if err != nil {
		return s, err
	}
	for _, pid := range tree {
		if err := cmp.Or(checkNamespaces(initPID, pid), s.addDescriptors(pid), s.addMappings(pid)); err != nil {
			return s, err
		}
	}
	return s, s.checkPod(initPID)
}

func proc(pid int, name ...string) string {
	return filepath.Join("/proc", strconv.Itoa(pid), filepath.Join(name...))
}

const deletedSuffix = " (deleted)"

func (s *Holdings) addDescriptors(pid int) error {
	descriptors, err := os.ReadDir(proc(pid, "fd"))
	if err != nil {
		return err
	}
	for _, fd := range descriptors {
		link := proc(pid, "fd", fd.Name())
		target, err := os.Readlink(link)
		if err != nil {
			return err
		}
		switch kind, detail, _ := strings.Cut(target, ":"); kind {
		case "pipe":
		case "socket":
			err = s.addSocket(link)
		case "anon_inode", "pidfd":
			err = s.addAnonymous(proc(pid, "fdinfo", fd.Name()), kind, strings.Trim(detail, "[]"))
		default:
			err = s.addFile(link, target, true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Holdings) addMappings(pid int) error {
	maps, err := os.ReadFile(proc(pid, "maps"))
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(maps)) {
		if !strings.HasSuffix(line, deletedSuffix+"\n") && !strings.Contains(line, " /dev/") && !strings.Contains(line, " anon_inode:") {
			continue
		}
		var start, end uint64
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err != nil {
			return err
		}
		link := proc(pid, "map_files", fmt.Sprintf("%x-%x", start, end))
		target, err := os.Readlink(link)
		if detail, anonymous := strings.CutPrefix(target, "anon_inode:"); anonymous {
			err = refuseAnonymous(strings.Trim(detail, "[]"))
		} else if err == nil {
			err = s.addFile(link, target, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Holdings) addFile(link, target string, open bool) error {
	var stat, access unix.Stat_t
	var filesystem unix.Statfs_t
	if err := errors.Join(unix.Stat(link, &stat), unix.Lstat(link, &access), unix.Statfs(link, &filesystem)); err != nil {
		return fmt.Errorf("look at %q: %w", target, err)
	}
	path, deleted := strings.CutSuffix(target, deletedSuffix)
	switch kind := stat.Mode & unix.S_IFMT; {
	case kind == unix.S_IFBLK, kind == unix.S_IFCHR && !stateless(stat.Rdev):
		return criu.Refuse("%q is a device, whose state cannot be saved; close it in preCheckpoint, or capture before it is opened", path)
	case kind == unix.S_IFCHR:
		return nil
	case filesystem.Type == mqueueMagic:
		return refuseQueue(path)
	case filesystem.Type == unix.NSFS_MAGIC:
		return criu.Refuse("the process holds the namespace %q open; close it in preCheckpoint", path)
	case stat.Nlink == 0 && open:
		s.nameless[image.Inode{stat.Dev, stat.Ino}] = stat.Blocks * 512
	case deleted && stat.Nlink > 0 && kind == unix.S_IFREG && filesystem.Type != unix.PROC_SUPER_MAGIC:
		inode := image.Inode{stat.Dev, stat.Ino}
		if other, ok := s.Unlinked[path]; ok && other != inode {
			return criu.Refuse("the process holds two deleted files that were both named %q; close one in preCheckpoint", path)
		}
		s.Unlinked[path] = inode
	}
	if open {
		s.Files = append(s.Files, image.HeldFile{Path: path, Mode: stat.Mode, Writable: access.Mode&unix.S_IWUSR != 0})
	}
	return nil
}

// stateless reports whether CRIU can open a device again: null, zero, full, the random ones, and terminals.
func stateless(device uint64) bool {
	const memory, terminal, firstPTY, lastPTY = 1, 5, 136, 143
	major, minor := unix.Major(device), unix.Minor(device)
	return (major == memory && slices.Contains([]uint32{3, 5, 7, 8, 9}, minor)) || major == terminal || (major >= firstPTY && major <= lastPTY)
}

func (s *Holdings) addAnonymous(fdinfo, kind, detail string) error {
	if kind == "pidfd" || slices.Contains([]string{"eventfd", "eventpoll", "signalfd", "timerfd", "pidfd"}, detail) {
		return nil
	} else if detail != "inotify" {
		return refuseAnonymous(detail)
	}
	watches, err := os.ReadFile(fdinfo)
	for line := range strings.Lines(string(watches)) {
		var wd, ino, dev uint64
		if _, err := fmt.Sscanf(line, "inotify wd:%x ino:%x sdev:%x", &wd, &ino, &dev); err == nil {
			const minorBits = 20 // in the kernel's own encoding
			s.Watched = append(s.Watched, image.Inode{unix.Mkdev(uint32(dev>>minorBits), uint32(dev&(1<<minorBits-1))), ino})
		}
	}
	return err
}

func refuseAnonymous(kind string) error {
	return criu.Refuse("the process uses %.64s, which CRIU cannot save; turn that off, or close it in preCheckpoint", kind)
}

func (s *Holdings) addSocket(link string) error {
	name := make([]byte, 64)
	length, err := unix.Getxattr(link, "system.sockprotoname", name)
	if err != nil {
		return fmt.Errorf("find a socket's protocol: %w", err)
	}
	switch protocol := strings.TrimSuffix(unix.ByteSliceToString(name[:length]), "v6"); protocol {
	case "UNIX", "UNIX-STREAM":
		info, err := os.Stat(link)
		if err != nil {
			return err
		}
		s.UnixSockets = append(s.UnixSockets, image.InodeOf(info).Ino)
	case "UDP", "UDP-Lite", "UDPLITE":
		s.udp = true
	case "TCP", "RAW", "PING", "NETLINK", "PACKET":
	default:
		return criu.Refuse("the process has a socket of the protocol %s, which CRIU cannot save; use TCP or UDP, or close it in preCheckpoint", protocol)
	}
	return nil
}
