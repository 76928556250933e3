package network

import (
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/rekindle-dev/rekindle/hooks/sockets"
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

// rootSent reports whether root sent a SYN from this node, as kubelet does. One that a NodePort has
// masqueraded has no socket here, and an ingress on the node's network is rarely root.
func (n node) rootSent(packet syn) bool {
	if !slices.Contains(n.addrs, packet.from.Addr()) {
		return false
	}
	socket, err := n.sockets.Connection(packet.from, packet.to)
	return err == nil && socket.UID == 0
}
