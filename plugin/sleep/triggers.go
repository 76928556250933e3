package sleep

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/internal/disk"
)

// triggers watch the pod's own descriptors, so that nothing stands between it and its clients.
type triggers struct {
	pod   Pod
	epoll int
	// all is indexed by an event's data. known has the key of each.
	all    []trigger
	known  map[string]bool
	closed sync.Once
}

type trigger struct {
	// what completes "it was woken by".
	what string
	// probed is the port of a listener that kubelet connects to. Only then is fd kept open.
	probed uint16
	fd     int
}

func newTriggers(pod Pod) (*triggers, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &triggers{pod: pod, epoll: epoll, known: map[string]bool{}}, err
}

// close lets go of the listeners. Once the pod runs, it may close one and bind its port again.
func (t *triggers) close() {
	t.closed.Do(func() {
		for _, trigger := range t.all {
			if trigger.probed != 0 {
				_ = unix.Close(trigger.fd)
			}
		}
	})
}

// wait returns those that have fired. A negative timeout has no end.
func (t *triggers) wait(milliseconds int) (fired []trigger) {
	var events [64]unix.EpollEvent
	count, _ := unix.EpollWait(t.epoll, events[:], milliseconds) // it fails only for a signal
	for _, event := range events[:max(count, 0)] {
		fired = append(fired, t.all[event.Fd])
	}
	return fired
}

// forgetPast drops what was ready before the stop. A thread that waited for that would not be idle. Listeners stay ready.
func (t *triggers) forgetPast() {
	for range len(t.all)/64 + 1 {
		t.wait(0)
	}
}

// add watches the descriptors that it does not know yet. It refuses one whose events it cannot tell.
func (t *triggers) add() error {
	pids := t.pod.pids()
	for _, pid := range pids {
		if err := t.addProcess(pid, pids); err != nil {
			found, _ := task.Of(pid) // it is only for the message
			return fmt.Errorf("process %d %w", found.PID, err)
		}
	}
	return nil
}

func (t *triggers) addProcess(pid int, pod []int) error {
	process, err := unix.PidfdOpen(pid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot be reached: %w", err)
	}
	defer unix.Close(process)
	if main, err := task.Of(pid); err == nil && main.Exited() && main.Number("Threads") > 1 {
		return errors.New("has lost its main thread, and so does not show its descriptors")
	}
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	names, _ := disk.Names(dir) // one that has ended has none
	for _, name := range names {
		key, what, err := describe(dir + name)
		if err != nil {
			return err
		}
		if what == "" || t.known[key] {
			continue
		}
		number, _ := strconv.Atoi(name) // the kernel writes numbers
		fd, err := unix.PidfdGetfd(process, number, 0)
		if errors.Is(err, unix.EBADF) || errors.Is(err, unix.ESRCH) {
			continue
		}
		if err == nil {
			t.known[key] = true
			err = t.watch(fd, what, pod)
		}
		if err != nil {
			return fmt.Errorf("cannot be watched: %w", err)
		}
	}
	return nil
}

const onSocket = "a socket"

// describe returns no what for a descriptor that nothing outside the pod can make ready, such as a timer's.
func describe(link string) (key, what string, _ error) {
	const memory, terminals, firstPTY, lastPTY, misc, tun = 1, 5, 136, 143, 10, 200
	var stat unix.Statx_t
	var access unix.Stat_t
	target, _ := os.Readlink(link)
	// A server of the file system must not be asked, since it may be one of the processes.
	if unix.Statx(unix.AT_FDCWD, link, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &stat) != nil ||
		unix.Lstat(link, &access) != nil {
		return "", "", nil // it has been closed
	}
	// The link's own mode tells the two ends of a pipe apart.
	key = fmt.Sprint(stat.Dev_major, stat.Dev_minor, stat.Ino, access.Mode)
	switch kind, major := stat.Mode&unix.S_IFMT, stat.Rdev_major; {
	case target == "anon_inode:inotify":
		return link, "a change of a file that it watches", nil
	case target == "anon_inode:[io_uring]":
		return "", "", errors.New("uses io_uring, by which the kernel works for it at any time; turn that off in the program")
	case kind == unix.S_IFSOCK:
		return key, onSocket, nil
	case kind == unix.S_IFIFO:
		return key, "data on a pipe", nil
	case kind != unix.S_IFCHR || major == memory:
		return "", "", nil
	case major == terminals || major >= firstPTY && major <= lastPTY || major == misc && stat.Rdev_minor == tun:
		return link, fmt.Sprintf("input from %.64q", target), nil
	}
	return "", "", fmt.Errorf("has the device %.64q open", target)
}

// watch needs no descriptor afterwards. The kernel keeps the watch for as long as the pod has the file open.
func (t *triggers) watch(fd int, what string, pod []int) (err error) {
	added := trigger{what: what, fd: fd}
	defer func() {
		if added.probed == 0 || err != nil {
			_ = unix.Close(fd)
		}
	}()
	events := uint32(unix.EPOLLIN | unix.EPOLLPRI | unix.EPOLLRDHUP | unix.EPOLLET)
	now := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
	_, _ = unix.Poll(now, 0) // after an error, room to write is watched too
	if now[0].Revents&unix.POLLOUT == 0 {
		events |= unix.EPOLLOUT
	}
	if what == onSocket {
		s := inspect(fd)
		if now[0].Revents&unix.POLLHUP == 0 && s.servesOutsider(pod) {
			return errors.New("has a Unix connection from outside the pod, whose client may be waiting for an answer")
		}
		added.what = s.describe()
		if s.listens {
			events = unix.EPOLLIN
		}
		if s.listens && t.pod.isProbed(s.local.Port()) {
			added.probed = s.local.Port()
		}
	}
	// The watch of an earlier descriptor may have the same number. It is of another file, and so is another watch.
	err = unix.EpollCtl(t.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(len(t.all))})
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	if err == nil {
		t.all = append(t.all, added)
	}
	return err
}

type socket struct {
	fd                int
	listens, isStream bool
	// local is set for an IP socket, and name for a Unix one that has one.
	local  netip.AddrPort
	isUnix bool
	name   string
}

// inspect leaves out what the kernel does not tell.
func inspect(fd int) socket {
	listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	s := socket{fd: fd, listens: listens != 0, isStream: kind == unix.SOCK_STREAM || kind == unix.SOCK_SEQPACKET}
	switch addr, _ := unix.Getsockname(fd); addr := addr.(type) {
	case *unix.SockaddrInet4:
		s.local = netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port))
	case *unix.SockaddrInet6:
		s.local = netip.AddrPortFrom(netip.AddrFrom16(addr.Addr), uint16(addr.Port))
	case *unix.SockaddrUnix:
		s.isUnix = true
		s.name = strings.TrimPrefix(addr.Name, "@")
	}
	return s
}

func (s socket) servesOutsider(pod []int) bool {
	if s.name == "" || s.listens || !s.isStream {
		return false
	}
	peer, err := unix.GetsockoptUcred(s.fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && !slices.Contains(pod, int(peer.Pid)) && unix.Kill(int(peer.Pid), 0) == nil
}

func (s socket) describe() string {
	switch {
	case s.isUnix && s.listens:
		return fmt.Sprintf("a connection to the Unix socket %.64q", s.name)
	case s.isUnix:
		return "data on a Unix socket"
	case !s.local.IsValid():
		return "data on a socket"
	case s.listens:
		return fmt.Sprintf("a connection to port %d", s.local.Port())
	case s.isStream:
		return fmt.Sprintf("data on a connection of port %d", s.local.Port())
	}
	return fmt.Sprintf("a datagram to port %d", s.local.Port())
}
