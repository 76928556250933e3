package hooks

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"
)

// TCP is a probe that passes when the container accepts a connection.
type TCP struct {
	Port Port `json:"port"`
}

func (t *TCP) normalize(field string) error { return t.Port.normalize(field + ".port") }

func (t *TCP) probe(ctx context.Context, c *container) error {
	conn, err := c.dial(ctx, t.Port)
	if err != nil {
		return err
	}
	return conn.Close()
}

// dial connects to a resolved port from inside the container's network namespace.
func (c *container) dial(ctx context.Context, port Port) (conn net.Conn, err error) {
	addrs, err := c.addresses()
	if err != nil {
		return nil, err
	}
	netns, err := c.init.open("ns/net", unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = netns.Close() }()

	done := make(chan struct{})
	goOnDisposableThread(func() {
		defer close(done)
		if err = unix.Setns(int(netns.Fd()), unix.CLONE_NEWNET); err != nil {
			err = fmt.Errorf("enter the pod's network: %w", err)
			return
		}
		conn, err = dialFirst(ctx, addrs, port)
	})
	<-done
	return conn, err
}

// addresses lists where the container may be listening. The node's loopback is never among them:
// the services there trust whoever can reach them.
func (c *container) addresses() ([]netip.Addr, error) {
	onNodeNetwork, err := c.init.sharesOurNamespace("net")
	if err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	if !c.HostNetwork && !onNodeNetwork {
		addrs = append(addrs, netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback())
	}
	for _, ip := range c.PodIPs {
		if ip = ip.Unmap().WithZone(""); ip.IsValid() && !ip.IsLoopback() && !ip.IsUnspecified() {
			addrs = append(addrs, ip)
		}
	}
	if len(addrs) == 0 {
		return nil, errors.New("the pod is on the node's network and has no known IP; use a file, signal or exec hook")
	}
	return addrs, nil
}

// dialFirst returns the first connection that is accepted. DialTCP makes its socket on the calling
// goroutine, and so in the calling thread's namespace.
func dialFirst(ctx context.Context, addrs []netip.Addr, port Port) (net.Conn, error) {
	number, _ := port.number()
	dialer := net.Dialer{KeepAlive: -1}
	var tried []string
	for _, addr := range addrs {
		conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(addr, number))
		if err == nil {
			return conn, nil
		}
		var errno unix.Errno
		if !errors.As(err, &errno) {
			tried = append(tried, addr.String()+": no answer in time")
			break
		}
		tried = append(tried, addr.String()+": "+errno.Error())
	}
	return nil, fmt.Errorf("connect to port %d: %s", number, strings.Join(tried, ", "))
}
