package network

import (
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/sockets"
)

// openSockets are those of a pod's network, and which of them one container holds.
type openSockets struct {
	held        sockets.Held
	connections map[ends]sockets.Inet
	// receivers are the TCP listeners and the UDP sockets.
	receivers map[service][]sockets.Inet
	// ownPorts are the local and remote ports of the container's connections with itself.
	ownPorts map[[2]uint16]bool

	unix map[sockets.Inode]sockets.Unix
	// unixListeners are the names that the container listens on.
	unixListeners map[string]bool
}

type ends struct{ local, remote netip.AddrPort }

type service struct {
	protocol uint8
	port     uint16
}

func listSockets(c Container) (openSockets, error) {
	open := openSockets{
		held: sockets.Held{}, connections: map[ends]sockets.Inet{}, receivers: map[service][]sockets.Inet{},
		ownPorts: map[[2]uint16]bool{}, unix: map[sockets.Inode]sockets.Unix{}, unixListeners: map[string]bool{},
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", c.InitPID))
	if err != nil {
		return open, err
	}
	defer namespace.Close()
	table, err := sockets.Open(namespace)
	if err != nil {
		return open, err
	}
	defer table.Close()

	for _, pid := range c.PIDs {
		if err := open.held.Add(pid); err != nil {
			return open, err
		}
	}
	for _, add := range []func(*sockets.Table) error{open.addTCP, open.addUDP, open.addUnix} {
		if err := add(table); err != nil {
			return open, err
		}
	}
	return open, nil
}

func (o openSockets) addTCP(table *sockets.Table) error {
	all, err := table.TCP()
	for _, s := range all {
		if s.Listening {
			o.addReceiver(unix.IPPROTO_TCP, s)
		} else if s.Remote.Port() != 0 {
			o.connections[ends{s.Local, s.Remote}] = s
		}
	}
	for _, s := range o.connections {
		if o.held[s.Inode] && o.connections[ends{s.Remote, s.Local}].Local.IsValid() {
			o.ownPorts[[2]uint16{s.Local.Port(), s.Remote.Port()}] = true
		}
	}
	return err
}

func (o openSockets) addUDP(table *sockets.Table) error {
	all, err := table.UDP()
	for _, s := range all {
		o.addReceiver(unix.IPPROTO_UDP, s)
	}
	return err
}

func (o openSockets) addReceiver(protocol uint8, s sockets.Inet) {
	key := service{protocol, s.Local.Port()}
	o.receivers[key] = append(o.receivers[key], s)
}

func (o openSockets) addUnix(table *sockets.Table) error {
	all, err := table.Unix()
	for _, s := range all {
		o.unix[s.Inode] = s
		if s.Listening && o.held[s.Inode] {
			o.unixListeners[s.Name] = true
		}
	}
	return err
}

// owner is who has a socket.
type owner int

const (
	nobody owner = iota
	itself
	another
)

// receiverOf returns who would now get a flow on loopback.
func (o openSockets) receiverOf(f flow) owner {
	found := nobody
	for _, s := range o.receivers[service{f.protocol, f.port}] {
		if !s.Receives(f.endpoint()) {
			continue
		}
		if !o.held[s.Inode] {
			return another
		}
		found = itself
	}
	return found
}

func (o openSockets) listensOn(addr netip.AddrPort) bool {
	listeners := o.receivers[service{unix.IPPROTO_TCP, addr.Port()}]
	return slices.ContainsFunc(listeners, func(s sockets.Inet) bool { return s.Receives(addr) && o.held[s.Inode] })
}

// isInternal reports whether a flow on loopback is a connection that the container made, and still has.
func (o openSockets) isInternal(f flow) bool { return o.ownPorts[[2]uint16{f.fromPort, f.port}] }
