package hooks

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/sockets"
)

var errForeignListener = errors.New("a process outside the pod listens there")

// checkListener makes sure that on the node's network only the pod can accept a connection to addr.
// With SO_REUSEPORT several may listen, and the kernel picks any of them.
func (c *container) checkListener(addr netip.AddrPort) error {
	listeners, err := c.listeners(func(s sockets.Inet) bool { return s.Receives(addr) })
	if err != nil {
		return err
	}
	if len(listeners) == 0 {
		return unix.ECONNREFUSED
	}
	return c.checkOwner(listeners)
}

// checkPorts makes sure that on the node's network nobody else listens on any of the ports.
func (c *container) checkPorts(ports []uint16) error {
	if !c.HostNetwork {
		return nil
	}
	for _, port := range ports {
		listeners, err := c.listeners(func(s sockets.Inet) bool { return s.Local.Port() == port })
		if err != nil {
			return err
		}
		if err := c.checkOwner(listeners); err != nil {
			return fmt.Errorf("port %d: %w", port, err)
		}
	}
	return nil
}

func (c *container) listeners(wanted func(sockets.Inet) bool) ([]sockets.Inet, error) {
	netns, err := c.init.open("ns/net", unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer netns.Close()
	table, err := sockets.Open(netns)
	if err != nil {
		return nil, err
	}
	defer table.Close()
	all, err := table.Listeners()
	return slices.DeleteFunc(all, func(s sockets.Inet) bool { return !wanted(s) }), err
}

func (c *container) checkOwner(listeners []sockets.Inet) error {
	held := sockets.Held{}
	foreign := func(s sockets.Inet) bool { return !held[s.Inode] }
	// Most often init has it, which spares a look at each of the node's processes.
	if err := held.Add(c.PID); err != nil {
		return err
	}
	if !slices.ContainsFunc(listeners, foreign) {
		return nil
	}
	if err := c.addPodSockets(held); err != nil {
		return err
	}
	if slices.ContainsFunc(listeners, foreign) {
		return errForeignListener
	}
	return nil
}

// addPodSockets knows the pod's processes by their IPC namespace. If that is the node's too, it
// takes only the container's, by their mount namespace.
func (c *container) addPodSockets(held sockets.Held) error {
	kind := "ipc"
	onNode, err := c.init.sharesOurNamespace(kind)
	if err != nil {
		return err
	}
	if onNode {
		kind = "mnt"
	}
	pids, err := c.init.neighbours(kind)
	if err != nil {
		return err
	}
	for _, pid := range pids {
		if err := held.Add(pid); err != nil {
			return err
		}
	}
	return nil
}
