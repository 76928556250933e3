package hooks

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// Mark is on the packets that hooks send in a pod's own network, so that they are not taken for a
// client's. It leaves alone the low bits, by which service meshes route.
const Mark = 0x524b0000

var errNoAnswer = errors.New("no answer in time")

// dialOwn connects to the one address, which may be on loopback even on the node's network: the
// pod could reach that itself, and the listener must be the pod's.
func (c *container) dialOwn(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if !addr.Addr().IsLoopback() && !slices.Contains(c.PodIPs, addr.Addr()) {
		return nil, fmt.Errorf("%s is not the pod's address", addr.Addr())
	}
	return c.dialFirst(ctx, []netip.Addr{addr.Addr()}, addr.Port())
}

func (c *container) onNodeNetwork() (bool, error) {
	shared, err := c.init.sharesOurNamespace("net")
	return shared || c.HostNetwork, err
}

// dial connects to a resolved port, at each address where the container may be listening. The node's
// loopback is never among those: the services there trust whoever can reach them.
func (c *container) dial(ctx context.Context, port Port) (net.Conn, error) {
	onNode, err := c.onNodeNetwork()
	if err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	if !onNode {
		addrs = append(addrs, netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback())
	}
	for _, ip := range c.PodIPs {
		ip = ip.Unmap().WithZone("")
		if ip.IsValid() && !ip.IsLoopback() && !ip.IsUnspecified() {
			addrs = append(addrs, ip)
		}
	}
	if len(addrs) == 0 {
		return nil, errors.New("the pod is on the node's network and has no known IP; use a file, signal or exec hook")
	}
	number, _ := port.number()
	return c.dialFirst(ctx, addrs, number)
}

// dialFirst connects from inside the container's network namespace, and returns the first connection that the pod accepts.
func (c *container) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	onNode, err := c.onNodeNetwork()
	if err != nil {
		return nil, err
	}
	netns, err := c.init.open("ns/net", unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer netns.Close()

	dial := dialInPod
	if onNode {
		dial = c.dialOnNode
	}
	var tried []string
	for _, addr := range addrs {
		conn, err := dial(ctx, netns, netip.AddrPortFrom(addr, port))
		if err == nil {
			return conn, nil
		}
		tried = append(tried, addr.String()+": "+err.Error())
		if errors.Is(err, errNoAnswer) {
			break
		}
	}
	return nil, fmt.Errorf("connect to port %d: %s", port, strings.Join(tried, ", "))
}

func dialInPod(ctx context.Context, netns *os.File, addr netip.AddrPort) (net.Conn, error) {
	return connect(ctx, netns, net.Dialer{Control: mark}, addr)
}

// dialOnNode looks at the listener before it connects, so that no other pod is disturbed. It looks again
// before anything is sent, because the port may have changed hands.
func (c *container) dialOnNode(ctx context.Context, netns *os.File, addr netip.AddrPort) (net.Conn, error) {
	if err := c.checkListener(addr); err != nil {
		return nil, err
	}
	conn, err := connect(ctx, netns, net.Dialer{}, addr)
	if err != nil {
		return nil, err
	}
	if err := c.checkListener(addr); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func mark(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		// Without the mark the hook still works, and at worst is taken for a client.
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, Mark)
	})
}

// connect relies on DialTCP, which makes its socket on the calling goroutine.
func connect(ctx context.Context, netns *os.File, dialer net.Dialer, addr netip.AddrPort) (net.Conn, error) {
	dialer.KeepAlive = -1
	var conn net.Conn
	err := thread.InNetwork(netns, func() error {
		made, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
		if errno, refused := errors.AsType[unix.Errno](err); refused {
			return errno
		}
		if err != nil {
			return errNoAnswer
		}
		conn = made
		return nil
	})
	return conn, err
}
