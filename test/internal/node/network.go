package node

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"

	"github.com/rekindle-dev/rekindle/test/internal/machine"
)

const (
	// IP is the node's own address.
	IP       = "10.200.0.1"
	podCIDR  = "10.201.0.0/20"
	podCIDR6 = "fd00:201::/64"
)

const cniConfig = `{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge",
    "bridge": "pods0",
    "isDefaultGateway": true,
    "ipam": {"type": "host-local", "ranges": [[{"subnet": "` + podCIDR + `"}], [{"subnet": "` + podCIDR6 + `"}]]}
  }]
}
`

func setUpNetwork() error {
	if err := addBridge(); err != nil {
		return fmt.Errorf("setting up the node's network: %w", err)
	}
	return errors.Join(
		WriteConfig("/etc/cni/net.d/10-pods.conflist", cniConfig),
		WriteConfig("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"+IP+" "+machine.Hostname+"\n"),
		WriteConfig("/etc/hostname", machine.Hostname+"\n"),
		// Nothing listens there, so look-ups fail at once.
		WriteConfig("/etc/resolv.conf", "nameserver 127.0.0.1\n"),
	)
}

func addBridge() error {
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name = "nodes0"
	if err := netlink.LinkAdd(bridge); err != nil {
		return err
	}
	address, err := netlink.ParseAddr(IP + "/24")
	if err != nil {
		return err
	}
	if err := netlink.AddrAdd(bridge, address); err != nil {
		return err
	}
	return netlink.LinkSetUp(bridge)
}
