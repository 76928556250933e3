package network

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// These addresses exist only in the tests' own namespaces.
const (
	podIP, podIP6         = "192.0.2.2", "2001:db8::2"
	outsideIP, outsideIP6 = "192.0.2.1", "2001:db8::1"
)

// A place is a network namespace. The test's process holds the sockets in it.
type place struct {
	t   *testing.T
	pid int
}

// A pod is a watched place with a link to the outside.
type pod struct {
	place
	outside place
	dir     string
	watch   Watch
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantList(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s = %q, want %q", what, got, want)
	}
}

func newPlace(t *testing.T) place {
	if os.Geteuid() != 0 {
		t.Skip("making namespaces needs root")
	}
	cmd := exec.Command("sleep", "600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if err := cmd.Start(); err != nil {
		t.Skipf("this machine does not allow the namespace: %v", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return place{t: t, pid: cmd.Process.Pid}
}

func newPod(t *testing.T) *pod {
	t.Parallel()
	p := &pod{place: newPlace(t), outside: newPlace(t), dir: t.TempDir()}
	must(t, p.run(func() error {
		link := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "eth0", PeerNamespace: netlink.NsPid(p.outside.pid)}
		link.Name = "eth0"
		return netlink.LinkAdd(link)
	}))
	// Before the link is up, so that the watch sees all that the kernel sends by itself.
	must(t, Begin(p.dir, p.path(), "0123456789abcdef"))
	p.watch, _ = Find(p.dir)
	if p.watch.Failure != "" {
		t.Fatal(p.watch.Failure)
	}
	p.bringUp("lo")
	p.bringUp("eth0", podIP+"/24", podIP6+"/64")
	p.outside.bringUp("eth0", outsideIP+"/24", outsideIP6+"/64")
	return p
}

func (p place) path() string { return fmt.Sprintf("/proc/%d/ns/net", p.pid) }

func (p place) run(fn func() error) error {
	namespace, err := os.Open(p.path())
	if err != nil {
		return err
	}
	defer namespace.Close()
	return thread.InNetwork(namespace, fn)
}

func (p place) bringUp(name string, prefixes ...string) {
	must(p.t, p.run(func() error {
		link, err := netlink.LinkByName(name)
		if err != nil {
			return err
		}
		for _, prefix := range prefixes {
			addr, _ := netlink.ParseAddr(prefix)
			addr.Flags = unix.IFA_F_NODAD
			if err := netlink.AddrAdd(link, addr); err != nil {
				return err
			}
		}
		return netlink.LinkSetUp(link)
	}))
}

// listen listens on both families.
func (p place) listen(port int) (listener net.Listener) {
	must(p.t, p.run(func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprint("[::]:", port))
		return err
	}))
	p.t.Cleanup(func() { listener.Close() })
	return listener
}

func (p place) dial(protocol, host string, port int) (conn net.Conn, err error) {
	err = p.run(func() (err error) {
		conn, err = net.DialTimeout(protocol, net.JoinHostPort(host, fmt.Sprint(port)), time.Minute)
		return err
	})
	if err == nil {
		p.t.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

// exchange makes a connection to a listener, and returns both of its ends.
func (p place) exchange(host string, listener net.Listener) (near, far net.Conn) {
	near, err := p.dial("tcp", host, listener.Addr().(*net.TCPAddr).Port)
	must(p.t, err)
	far, err = listener.Accept()
	must(p.t, err)
	p.t.Cleanup(func() { far.Close() })
	return near, far
}

func closeBoth(near, far net.Conn) {
	near.Close()
	far.Close()
}

func (p *pod) container() Container { return Container{InitPID: p.pid, PIDs: []int{os.Getpid()}} }

func (p *pod) inspect(c Container) Traffic {
	traffic, err := p.watch.Inspect(c)
	must(p.t, err)
	return traffic
}
