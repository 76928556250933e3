package hooks

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// podIP exists only inside the guests' network namespaces.
const podIP = "192.0.2.7"

func (g *guest) inNetwork(fn func() error) error {
	netns, err := g.open().init.open("ns/net", unix.O_RDONLY)
	must(g.t, err)
	defer func() { _ = netns.Close() }()
	return thread.InNetwork(netns, fn)
}

func startPod(t *testing.T) *guest {
	t.Helper()
	g := startGuest(t, guestSpec{})
	g.PodIPs = []netip.Addr{netip.MustParseAddr(podIP)}
	must(t, g.inNetwork(func() error {
		loopback, err := netlink.LinkByName("lo")
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(podIP))}); err != nil {
			return err
		}
		return netlink.LinkSetUp(loopback)
	}))
	return g
}

func (g *guest) listen(host string) (net.Listener, Port) {
	g.t.Helper()
	var listener net.Listener
	err := g.inNetwork(func() (err error) {
		listener, err = net.Listen("tcp", net.JoinHostPort(host, "0"))
		return err
	})
	if err != nil && host == "::1" {
		g.t.Skipf("no IPv6: %v", err)
	}
	must(g.t, err)
	g.t.Cleanup(func() { _ = listener.Close() })
	return listener, portOf(netip.MustParseAddrPort(listener.Addr().String()).Port())
}

// serveOnce answers one request with whatever bytes answer writes.
func (g *guest) serveOnce(answer func(net.Conn, *http.Request)) Port {
	listener, port := g.listen("127.0.0.1")
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			answer(conn, request)
		}
	}()
	return port
}

func TestWhichAddressIsDialled(t *testing.T) {
	loopbackAsPodIP := []netip.Addr{netip.MustParseAddr("::ffff:127.0.0.1"), netip.IPv4Unspecified(), {}}
	for _, tc := range []struct {
		name, listen string
		adjust       func(*Target)
		want         string
	}{
		{"loopback", "127.0.0.1", func(*Target) {}, ""},
		{"IPv6 loopback", "::1", func(*Target) {}, ""},
		{"pod IP", podIP, func(*Target) {}, ""},
		{"nowhere", "127.0.0.2", func(*Target) {}, podIP + ": connection refused"},
		{"host network, another's listener", podIP, func(t *Target) { t.HostNetwork = true }, "outside the pod"},
		{"host network, loopback", "127.0.0.1", func(t *Target) { t.HostNetwork = true }, "connection refused"},
		{"host network, no IP", "127.0.0.1", func(t *Target) { t.HostNetwork, t.PodIPs = true, nil }, "no known IP"},
		{
			"host network, loopback as IP", "127.0.0.1",
			func(t *Target) { t.HostNetwork, t.PodIPs = true, loopbackAsPodIP }, "no known IP",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			g := startPod(t)
			tc.adjust(&g.Target)
			_, port := g.listen(tc.listen)
			wantError(t, g.probeOnce(t.Context(), Probe{TCPSocket: &TCP{Port: port}}), tc.want)
		})
	}
}

func TestOnTheHostNetworkOnlyThePodAnswers(t *testing.T) {
	const port = "8080"
	g := startPod(t)
	g.HostNetwork = true
	g.Exec = func(context.Context, []string) error { return nil }
	tcp := Probe{TCPSocket: &TCP{Port: port}}
	command := Probe{Exec: &Exec{Command: []string{"sh", "-c", "curl -m 5 http://localhost:8080/"}}}
	wantError(t, g.probeOnce(t.Context(), tcp), "connection refused")
	g.order("listen")
	must(t, g.probeOnce(t.Context(), tcp))
	must(t, g.probeOnce(t.Context(), command))

	// The test's process plays another pod, which shares the port.
	var rival net.Listener
	must(t, g.inNetwork(func() (err error) {
		rival, err = listenShared()
		return err
	}))
	defer func() { _ = rival.Close() }()
	wantError(t, g.probeOnce(t.Context(), tcp), "outside the pod")
	wantError(t, g.probeOnce(t.Context(), command), "port 8080: a process outside the pod")
	wantError(t, g.actOnce(t.Context(), Action{HTTPPost: &HTTP{Port: port}}), "outside the pod")
}

func TestTheCallersLoopbackIsOutOfReach(t *testing.T) {
	onOurNetwork := startGuest(t, guestSpec{}, sharing(unix.CLONE_NEWNET))
	_, port := onOurNetwork.listen("127.0.0.1")
	probe := Probe{TCPSocket: &TCP{Port: port}}
	wantError(t, onOurNetwork.probeOnce(t.Context(), probe), "no known IP")
	wantError(t, startPod(t).probeOnce(t.Context(), probe), "connection refused")
}

func TestHTTPRequests(t *testing.T) {
	g := startPod(t)
	requests := make(chan string, 1)
	record := func(conn net.Conn, r *http.Request) {
		requests <- fmt.Sprintf("%s %s event=%s length=%s close=%v",
			r.Method, r.RequestURI, r.Header.Get("Rekindle-Event"), r.Header.Get("Content-Length"), r.Close)
		_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
	}
	probe := Probe{HTTPGet: &HTTP{Path: "warm?deep=1", Port: g.serveOnce(record)}}
	must(t, g.await(t.Context(), probe, nil))
	if got, want := <-requests, "GET /warm?deep=1 event= length= close=true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	action := Action{HTTPPost: &HTTP{Port: g.serveOnce(record)}}
	must(t, action.Run(t.Context(), g.Target, Skipped))
	if got, want := <-requests, "POST / event=skipped length=0 close=true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHTTPAnswers(t *testing.T) {
	g := startPod(t)
	for _, tc := range []struct{ name, start, endless, want string }{
		{"HTTP/1.0", "HTTP/1.0 200 OK\r\n\r\n", "", ""},
		{"early hints", "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", "", ""},
		{"failure", "HTTP/1.1 503 secret\r\n\r\nsecret", "", "status 503"},
		{"redirect", "HTTP/1.1 302 Found\r\nLocation: /secret\r\n\r\n", "", "redirects are not followed"},
		{"upgrade", "HTTP/1.1 101 Switching Protocols\r\n\r\n", "", "status 101"},
		{"not HTTP", "secret\r\n\r\n", "", "not plain HTTP"},
		{"hang-up", "", "", "closed without an answer"},
		{"endless body", "HTTP/1.1 200 OK\r\n\r\n", "secret", ""},
		{"endless status line", "HTTP/1.1 200 ", "secret", "headers exceed"},
		{"endless headers", "HTTP/1.1 200 OK\r\n", "X: secret\r\n", "headers exceed"},
		{"endless 1xx", "", "HTTP/1.1 100 Continue\r\n\r\n", "headers exceed"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			const plenty = 1 << 16
			hungUp := make(chan bool, 1)
			port := g.serveOnce(func(conn net.Conn, _ *http.Request) {
				_, err := io.WriteString(conn, tc.start)
				for i := 0; i < plenty && err == nil && tc.endless != ""; i++ {
					_, err = io.WriteString(conn, strings.Repeat(tc.endless, 1024))
				}
				hungUp <- err != nil
			})
			err := g.probeOnce(t.Context(), Probe{HTTPGet: &HTTP{Port: port}})
			wantError(t, err, tc.want)
			if strings.Contains(fmt.Sprint(err), "secret") {
				t.Errorf("the error repeats the answer: %v", err)
			}
			if !<-hungUp && tc.endless != "" {
				t.Error("the whole answer was read")
			}
		})
	}
}

func TestHTTPServerThatNeverAnswers(t *testing.T) {
	g := startPod(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	closed := make(chan struct{})
	port := g.serveOnce(func(conn net.Conn, _ *http.Request) {
		cancel()
		_, _ = io.Copy(io.Discard, conn)
		close(closed)
	})
	action := Action{HTTPPost: &HTTP{Port: port}, TimeoutSeconds: maxTimeoutSeconds}
	wantError(t, action.Run(ctx, g.Target, Restored), "no answer in time")
	<-closed
}
