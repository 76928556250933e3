package node

import (
	"errors"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// setUpNetwork starts from the first node's network, and gives it the name and addresses of n.
func (n Number) setUpNetwork() error {
	if err := setUpNetwork(); err != nil {
		return err
	}
	bridge, bridgeErr := netlink.LinkByName(Bridge)
	first, firstErr := netlink.ParseAddr(IP + "/24")
	own, ownErr := netlink.ParseAddr(n.IP() + "/24")
	if err := errors.Join(bridgeErr, firstErr, ownErr); err != nil {
		return err
	}
	return errors.Join(
		netlink.AddrDel(bridge, first),
		netlink.AddrAdd(bridge, own),
		netlink.LinkSetHardwareAddr(bridge, n.MAC()),
		n.reachOthers(),
		unix.Sethostname([]byte(n.Name())),
		WriteConfig("/etc/cni/net.d/10-pods.conflist", strings.Replace(cniConfig, podCIDR, n.PodCIDR(), 1)),
		WriteConfig("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"+n.IP()+" "+n.Name()+"\n"),
		WriteConfig("/etc/hostname", n.Name()+"\n"),
	)
}
