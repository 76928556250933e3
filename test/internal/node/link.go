package node

import (
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"

	"github.com/rekindle-dev/rekindle/test/internal/machine"
)

const (
	// Bridge has a node's address. The first node's also has a port for each other node.
	Bridge = "nodes0"
	uplink = "uplink"
)

// Connect lays a cable from the first node's bridge to a machine that is yet to boot as node n.
// It runs outside both.
func Connect(first, other machine.Machine, n Number) error {
	peer, err := other.InitPID()
	if err != nil {
		return err
	}
	return first.Within(func() error {
		// The kernel takes its time over the cable of a node that has ended.
		if old, err := netlink.LinkByName(n.Name()); err == nil {
			_ = netlink.LinkDel(old)
		}
		cable := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: uplink, PeerNamespace: netlink.NsPid(peer)}
		cable.Name = n.Name()
		if err := netlink.LinkAdd(cable); err != nil {
			return fmt.Errorf("connecting %s: %w", n.Name(), err)
		}
		return Plug(cable.Name)
	})
}

// Plug makes a link a port of this node's bridge.
func Plug(name string) error {
	port, portErr := netlink.LinkByName(name)
	bridge, bridgeErr := netlink.LinkByName(Bridge)
	if err := errors.Join(portErr, bridgeErr); err != nil {
		return fmt.Errorf("plugging in %s: %w", name, err)
	}
	return errors.Join(netlink.LinkSetMaster(port, bridge), netlink.LinkSetUp(port))
}

// MAC is fixed, so that it holds as ports come and go, and for a node that is made again.
func (n Number) MAC() net.HardwareAddr { return net.HardwareAddr{2, 0, 10, 200, 0, byte(n)} }

// reachOthers adds routes for every node that there may be, so that none changes when one joins.
func (n Number) reachOthers() error {
	if n != First {
		if err := Plug(uplink); err != nil {
			return err
		}
	}
	for other := First; other <= Last; other++ {
		if other == n {
			continue
		}
		pods, err := netlink.ParseIPNet(other.PodCIDR())
		if err != nil {
			return err
		}
		if err := netlink.RouteAdd(&netlink.Route{Dst: pods, Gw: net.ParseIP(other.IP())}); err != nil {
			return fmt.Errorf("adding a route to the pods of %s: %w", other.Name(), err)
		}
	}
	return nil
}
