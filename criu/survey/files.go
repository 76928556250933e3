package survey

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

const deletedSuffix = " (deleted)"

func (h *Holdings) addDescriptors(pid int) error {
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
		kind, detail, _ := strings.Cut(target, ":")
		switch kind {
		case "pipe", "pidfd":
			continue
		case "socket":
			err = h.addSocket(link)
		case "anon_inode":
			err = h.addAnonymous(proc(pid, "fdinfo", fd.Name()), strings.Trim(detail, "[]"))
		default:
			err = h.addFile(link, target, true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addMappings parses the list itself, because procfs ends it without an error at a path that is too long for it.
func (h *Holdings) addMappings(pid int) error {
	maps, err := os.ReadFile(proc(pid, "maps"))
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(maps)) {
		deleted := strings.HasSuffix(line, deletedSuffix+"\n")
		if !deleted && !strings.Contains(line, " /dev/") && !strings.Contains(line, " anon_inode:") {
			continue
		}
		var start, end uint64
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err != nil {
			return err
		}
		link := proc(pid, "map_files", fmt.Sprintf("%x-%x", start, end))
		target, err := os.Readlink(link)
		if err != nil {
			return err
		}
		if kind, ok := strings.CutPrefix(target, "anon_inode:"); ok {
			return refuseAnonymous(strings.Trim(kind, "[]"))
		}
		if err := h.addFile(link, target, false); err != nil {
			return err
		}
	}
	return nil
}

func (h *Holdings) addFile(link, target string, open bool) error {
	var stat, access unix.Stat_t
	var filesystem unix.Statfs_t
	if err := errors.Join(unix.Stat(link, &stat), unix.Lstat(link, &access), unix.Statfs(link, &filesystem)); err != nil {
		return fmt.Errorf("look at %q: %w", target, err)
	}
	path, deleted := strings.CutSuffix(target, deletedSuffix)
	inode := image.Inode{Dev: stat.Dev, Ino: stat.Ino}
	kind := stat.Mode & unix.S_IFMT
	switch {
	case kind == unix.S_IFBLK, kind == unix.S_IFCHR && !stateless(stat.Rdev):
		return criu.Refuse("%q is a device, whose state cannot be saved; "+
			"close it in preCheckpoint, or capture before it is opened", path)
	case kind == unix.S_IFCHR:
		return nil
	case filesystem.Type == mqueueMagic:
		return refuseQueue(path)
	case filesystem.Type == unix.NSFS_MAGIC:
		return criu.Refuse("the process holds the namespace %q open; close it in preCheckpoint", path)
	case stat.Nlink == 0 && open:
		h.nameless[inode] = stat.Blocks * 512
	case deleted && stat.Nlink > 0 && kind == unix.S_IFREG && filesystem.Type != unix.PROC_SUPER_MAGIC:
		if other, ok := h.Unlinked[path]; ok && other != inode {
			return criu.Refuse("the process holds two deleted files that were both named %q; close one in preCheckpoint", path)
		}
		h.Unlinked[path] = inode
	}
	if open {
		h.Files = append(h.Files, image.HeldFile{Path: path, Mode: stat.Mode, Writable: access.Mode&unix.S_IWUSR != 0})
	}
	return nil
}

// stateless reports whether CRIU can open a device again: null, zero, full, the random ones, and terminals.
func stateless(device uint64) bool {
	const memory, terminal, firstPTY, lastPTY = 1, 5, 136, 143
	major := unix.Major(device)
	if major == memory {
		return slices.Contains([]uint32{3, 5, 7, 8, 9}, unix.Minor(device))
	}
	return major == terminal || firstPTY <= major && major <= lastPTY
}

func (h *Holdings) addAnonymous(fdinfo, kind string) error {
	if slices.Contains([]string{"eventfd", "eventpoll", "signalfd", "timerfd", "pidfd"}, kind) {
		return nil
	}
	if kind != "inotify" {
		return refuseAnonymous(kind)
	}
	watches, err := os.ReadFile(fdinfo)
	for line := range strings.Lines(string(watches)) {
		var wd, ino uint64
		var dev uint32
		if _, err := fmt.Sscanf(line, "inotify wd:%x ino:%x sdev:%x", &wd, &ino, &dev); err == nil {
			h.Watched = append(h.Watched, image.Inode{Dev: image.Device(dev), Ino: ino})
		}
	}
	return err
}

func refuseAnonymous(kind string) error {
	return criu.Refuse("the process uses %.64s, which CRIU cannot save; turn that off, or close it in preCheckpoint", kind)
}

func (h *Holdings) addSocket(link string) error {
	name := make([]byte, 64)
	length, err := unix.Getxattr(link, "system.sockprotoname", name)
	if err != nil {
		return fmt.Errorf("find a socket's protocol: %w", err)
	}
	protocol := strings.TrimSuffix(unix.ByteSliceToString(name[:length]), "v6")
	switch protocol {
	case "TCP", "RAW", "PING", "NETLINK", "PACKET":
		return nil
	case "UDP", "UDP-Lite", "UDPLITE":
		h.udp = true
		return nil
	case "UNIX", "UNIX-STREAM":
		var stat unix.Stat_t
		err := unix.Stat(link, &stat)
		h.UnixSockets = append(h.UnixSockets, stat.Ino)
		return err
	}
	return criu.Refuse("the process has a socket of the protocol %s, which CRIU cannot save; "+
		"use TCP or UDP, or close it in preCheckpoint", protocol)
}
