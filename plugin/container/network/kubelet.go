package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/sockets"
	"github.com/rekindle-dev/rekindle/internal/disk"
)

// nodeAddrs lists the addresses that kubelet may connect from. Without them every probe is taken for a client.
func nodeAddrs() (addrs []netip.Addr) {
	own, _ := net.InterfaceAddrs()
	for _, addr := range own {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			addrs = append(addrs, prefix.Addr().Unmap())
		}
	}
	return addrs
}

// node tells kubelet's connections from those of clients that have the node's address too.
type node struct {
	addrs   []netip.Addr
	sockets *sockets.Table
}

func openNode() (node, error) {
	namespace, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return node{}, err
	}
	defer namespace.Close()
	table, err := sockets.Open(namespace)
	return node{addrs: nodeAddrs(), sockets: table}, err
}

func (n node) close() { n.sockets.Close() }

// Kubelet is that program's process. Listener is the socket of its API, which shows that the PID is still its own.
type Kubelet struct {
	// Port is that of its API.
	Port     uint16        `json:"port"`
	PID      int           `json:"pid"`
	Listener sockets.Inode `json:"listener"`
}

// Find returns k if that still runs, and otherwise the process that listens on its port.
func (k Kubelet) Find() (Kubelet, error) {
	if k.sockets() != nil {
		return k, nil
	}
	n, err := openNode()
	if err != nil {
		return k, err
	}
	defer n.close()
	listeners, err := n.sockets.Listeners()
	at := slices.IndexFunc(listeners, func(s sockets.Inet) bool { return s.Local.Port() == k.Port && s.UID == 0 })
	names, _ := disk.Names("/proc") // then none is found
	for _, name := range names {
		if pid, _ := strconv.Atoi(name); at >= 0 && pid > 0 {
			if found := (Kubelet{k.Port, pid, listeners[at].Inode}); found.sockets() != nil {
				return found, nil
			}
		}
	}
	return k, errors.Join(fmt.Errorf("no process of root's listens on kubelet's port %d", k.Port), err)
}

// sockets returns nil once the process has ended.
func (k Kubelet) sockets() sockets.Held {
	held := sockets.Held{}
	if held.Add(k.PID) != nil || !held[k.Listener] {
		return nil
	}
	return held
}

// An Origin says who has made a connection to a pod.
type Origin int

const (
	// FromClient is anyone who is not known to be one of the others.
	FromClient Origin = iota
	// FromKubelet is that process itself.
	FromKubelet
	// FromGone is a process of the node that has closed its end, as kubelet does at once in a TCP probe.
	FromGone
)

// Origins tells that by who holds the other end, and so not by anything that a client can send.
type Origins struct {
	node    node
	kubelet Kubelet
	// searched is when kubelet was last looked for.
	searched time.Time
}

// Origins must be closed.
func (k Kubelet) Origins() (*Origins, error) {
	n, err := openNode()
	return &Origins{node: n, kubelet: k}, err
}

// Close closes the socket by which the kernel is asked.
func (o *Origins) Close() { o.node.close() }

// Of takes the ends of a connection as the pod sees them.
func (o *Origins) Of(remote, local netip.AddrPort) Origin {
	if !slices.Contains(o.node.addrs, remote.Addr()) {
		return FromClient
	}
	socket, err := o.node.sockets.Connection(remote, local)
	if err == nil && socket.Inode != 0 && socket.UID == 0 && o.isKubelets(socket.Inode) {
		return FromKubelet
	}
	if err == nil && socket.Inode != 0 { // kubelet may have closed it since
		socket, err = o.node.sockets.Connection(remote, local)
	}
	// Kubelet's close lingers until the pod's kernel has answered, and the socket keeps its inode for that long.
	if err == nil && (socket.Inode == 0 || socket.UID == 0 && socket.State == unix.BPF_TCP_FIN_WAIT1) {
		return FromGone
	}
	return FromClient
}

// isKubelets looks for a kubelet that has been restarted, but not for each connection.
func (o *Origins) isKubelets(socket sockets.Inode) bool {
	held := o.kubelet.sockets()
	if held == nil && time.Since(o.searched) > time.Second {
		o.searched = time.Now()
		o.kubelet, _ = o.kubelet.Find() // then it still has no sockets
		held = o.kubelet.sockets()
	}
	return held[socket]
}

// rootSent reports whether root sent a SYN from this node, as kubelet does. One that a NodePort has
// masqueraded has no socket here, and an ingress on the node's network is rarely root.
func (n node) rootSent(packet syn) bool {
	if !slices.Contains(n.addrs, packet.from.Addr()) {
		return false
	}
	socket, err := n.sockets.Connection(packet.from, packet.to)
	return err == nil && socket.UID == 0
}
