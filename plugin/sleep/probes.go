package sleep

import (
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/sockets"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
)

// An acceptor takes kubelet's connections out of the pod's own listeners. That is exact only while the pod is stopped.
type acceptor struct {
	pod       Pod
	listeners []trigger
	table     *sockets.Table
	origins   *network.Origins
	answer    func(net.Conn)
}

// A verdict is about all connections that wait on a port.
type verdict int

const (
	answered verdict = iota
	// hasIgnored and hasClient leave them all where they are.
	hasIgnored
	hasClient
)

// serve accepts no connection unless all are kubelet's, since none can be put back.
func (a *acceptor) serve(port uint16) verdict {
	const tries = 3
	for range tries {
		before := a.queued(port)
		all, err := a.table.TCP()
		if err != nil {
			break
		}
		waiting := slices.DeleteFunc(all, func(s sockets.Inet) bool {
			return s.Local.Port() != port || s.Inode != 0 || !s.Established && s.State != unix.BPF_TCP_CLOSE_WAIT
		})
		if found := a.judge(waiting); found != answered {
			return found
		}
		// A connection that has been reset waits too, but is not listed.
		if after := a.queued(port); slices.Equal(before, after) && len(after) == len(waiting) {
			return a.accept(after)
		}
	}
	return hasClient
}

// queued has a listener's descriptor once for each connection that waits in it.
func (a *acceptor) queued(port uint16) (fds []int) {
	for _, l := range a.listeners {
		if info, err := unix.GetsockoptTCPInfo(l.fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && l.probed == port {
			fds = append(fds, slices.Repeat([]int{l.fd}, int(info.Unacked))...)
		}
	}
	return fds
}

func (a *acceptor) judge(waiting []sockets.Inet) verdict {
	const fin = 1 // it counts as a byte
	found := answered
	for _, s := range waiting {
		origin := a.origins.Of(s.Remote, s.Local)
		onlyConnected := origin == network.FromGone && (s.Unread == 0 || s.Unread == fin && !s.Established)
		switch {
		case origin == network.FromKubelet, onlyConnected && a.pod.hasTCPProbe(s.Local.Port()):
		case a.pod.ignores(s.Remote.Addr(), s.Local.Port()):
			found = hasIgnored
		default:
			return hasClient
		}
	}
	return found
}

func (p Pod) hasTCPProbe(port uint16) bool { return slices.Contains(p.Probes, Probe{Port: port}) }

func (a *acceptor) accept(listeners []int) verdict {
	for _, listener := range listeners {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err != nil {
			return hasClient
		}
		file := os.NewFile(uintptr(fd), "probe")
		conn, err := net.FileConn(file)
		file.Close()
		if err != nil {
			return hasClient
		}
		a.answer(conn)
	}
	return answered
}
