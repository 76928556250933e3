package descriptor

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/hooks/sockets"
)

// A connection that waits for accept has no descriptor, so what was sent on it cannot be read. One from outside the
// container is the source's to answer. One from inside is made again in a clone, if nothing has been sent on it.

// A Dial is a TCP client that waits for a listener in the container.
type Dial struct {
	Socket Ref            `json:"socket"`
	To     netip.AddrPort `json:"to"`
}

type waitingClient struct {
	descriptor
	to netip.AddrPort
}

const acceptFirst = "accept the connection in preCheckpoint"

func (t *Table) checkAccepts() error {
	if err := t.network.checkUnixAccepts(); err != nil {
		return err
	}
	return t.findWaitingClients()
}

// checkUnixAccepts refuses what CRIU would fail on. It connects the other clients again itself.
func (n network) checkUnixAccepts() error {
	unsent := map[sockets.Inode]uint32{}
	for _, s := range n.unix {
		if _, held := n.held[s.Inode]; held {
			unsent[s.Inode] = s.Unsent
		}
	}
	for _, listener := range n.unix {
		_, held := n.held[listener.Inode]
		for _, client := range listener.Waiting {
			if unsent[client] > 0 {
				return backlog("data that was sent to the Unix socket %q waits for accept, where it cannot be read; %s",
					listener.Name, acceptFirst)
			}
			if held && client == 0 {
				return backlog("a closed connection to the Unix socket %q waits for accept, and may have data that cannot be read; %s",
					listener.Name, acceptFirst)
			}
		}
	}
	return nil
}

func (t *Table) findWaitingClients() error {
	n := t.network
	connected := map[[2]netip.AddrPort]sockets.Inet{}
	var listeners []sockets.Inet
	for _, s := range n.tcp {
		if !s.Listening {
			connected[[2]netip.AddrPort{s.Local, s.Remote}] = s
		} else if _, held := n.held[s.Inode]; held {
			listeners = append(listeners, s)
		}
	}
	isOurs := func(addr netip.AddrPort) bool {
		return slices.ContainsFunc(listeners, func(l sockets.Inet) bool { return l.Receives(addr) })
	}
	inConnect := map[int][]int{}
	connecting := func(pid int) []int {
		if _, known := inConnect[pid]; !known {
			inConnect[pid] = blocked.Connecting(pid)
		}
		return inConnect[pid]
	}
	var queued, knocking []waitingClient
	for _, s := range n.tcp {
		if s.Listening || !staysLocal(s) {
			continue
		}
		peer := connected[[2]netip.AddrPort{s.Remote, s.Local}]
		client, held := n.held[s.Inode]
		// A SYN and a FIN each count as a byte. On the node's network, a clone could not be sure of the client's port.
		switch {
		case held && s.State == unix.BPF_TCP_SYN_SENT && isOurs(s.Remote):
			if s.Unsent > 1 || n.isNodes {
				return unaccepted(s.Remote)
			}
			knocking = append(knocking, waitingClient{client, s.Remote})
		case held && peer.State == unix.BPF_TCP_SYN_RECV && isOurs(s.Remote):
			// CRIU sends a probe. After its answer to that, the listener rejects the client's data until the deferral ends.
			return backlog("a connection from within the pod to TCP port %d is half open, as TCP_DEFER_ACCEPT leaves one, "+
				"and a dump would stall it; close it in preCheckpoint", s.Remote.Port())
		case held && isUnaccepted(peer) && isOurs(s.Remote):
			if s.Unsent+peer.Unread > 0 || !s.Established || n.isNodes {
				return unaccepted(s.Remote)
			}
			queued = append(queued, waitingClient{client, s.Remote})
		case held && peer.Inode != 0 && isOurs(s.Remote) && slices.Contains(connecting(client.hostPID), client.fd):
			// A clone's socket is connected from the start, so the call that it makes again would fail.
			return hiddenBacklog("%v has been connected, and its thread has yet to return from connect", client)
		case s.State == unix.BPF_TCP_CLOSE_WAIT && isUnaccepted(s) && peer.Inode == 0 && isOurs(s.Local):
			// The client is gone. In a pod's own network, it may well have been the container's.
			if s.Unread > 1 && !n.isNodes {
				return unaccepted(s.Local)
			}
		}
	}
	t.waitingClients = slices.Concat(queued, knocking)
	return nil
}

func unaccepted(listener netip.AddrPort) error {
	return backlog("a connection from within the pod to TCP port %d waits for accept, where its data cannot be read; %s",
		listener.Port(), acceptFirst)
}

func staysLocal(s sockets.Inet) bool {
	return s.Remote.Addr().IsLoopback() || s.Remote.Addr() == s.Local.Addr()
}

// isUnaccepted goes by the state, because a connection that was accepted and closed has no inode either.
func isUnaccepted(s sockets.Inet) bool {
	return s.Inode == 0 && (s.Established || s.State == unix.BPF_TCP_CLOSE_WAIT)
}

// mendWaitingClients has CRIU only bind them.
func (t *Table) mendWaitingClients(m *mender) error {
	for _, client := range t.waitingClients {
		file, err := m.fileOf(client.descriptor)
		if err != nil {
			return err
		}
		socket := file.GetIsk()
		if socket == nil {
			return fmt.Errorf("CRIU has saved %v as %v", client.descriptor, file.GetType())
		}
		socket.State = new(uint32(unix.BPF_TCP_CLOSE))
		socket.DstPort = new(uint32(0))
		socket.Backlog = new(uint32(0))
		clear(socket.GetDstAddr())
		m.carried.Dials = append(m.carried.Dials, Dial{client.ref(), client.to})
	}
	return nil
}

// connect does not wait for the result. A thread that was in connect itself goes on to fetch that.
func (d Dial) connect(fd int) error {
	own, err := unix.Getsockname(fd)
	if err != nil {
		return err
	}
	if !d.To.Addr().IsLoopback() {
		d.To = netip.AddrPortFrom(endpointOf(own).Addr(), d.To.Port()) // which is the new pod's
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return err
	}
	if err := unix.Connect(fd, withEndpoint(own, d.To)); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return fmt.Errorf("connect to %v: %w", d.To, err)
	}
	return unix.SetNonblock(fd, flags&unix.O_NONBLOCK != 0)
}
