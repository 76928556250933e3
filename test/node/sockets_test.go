package node_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// echoServer answers each line with itself, on the node's address.
func echoServer(t *testing.T) *net.TCPAddr {
	listener, err := net.Listen("tcp", net.JoinHostPort(testenv.NodeIP, "0"))
	assert.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					fmt.Fprintln(conn, lines.Text())
				}
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr)
}

// Only a snapshot with a name may hold connections to the outside and from it.
func TestConnections(t *testing.T) {
	t.Parallel()
	upstream := echoServer(t)
	w := newWorkload(t, warmProbe).
		setup("warm = False", fmt.Sprintf("outside = socket.create_connection((%q, %d))", upstream.IP, upstream.Port), `
def pair(host):
    listener = socket.create_server((host, 0))
    near = socket.create_connection(listener.getsockname())
    near.send(b'queued')
    return listener, near, listener.accept()[0]
own_ip = outside.getsockname()[0]
loopback, by_pod_ip = pair('127.0.0.1'), pair(own_ip)
unix = socket.socketpair()
udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind((own_ip, 5353))`)
	w.pod.Annotations[checkpointKey] = "connected"
	source := w.start()
	source.token()
	inbound, err := net.Dial("tcp", string(source.server))
	assert.Must(t, err)
	defer inbound.Close()
	ask := func() {
		t.Helper()
		fmt.Fprint(inbound, "GET / HTTP/1.1\r\nHost: test\r\n\r\n")
		response, err := http.ReadResponse(bufio.NewReader(inbound), nil)
		assert.Must(t, err)
		assert.Equal(t, "status", response.StatusCode, http.StatusOK)
		assert.Must(t, response.Body.Close())
	}
	ask()
	source.run("warm = True")
	source.expect(observe.Capture, "Captured")
	delete(w.pod.Annotations, checkpointKey)
	w.pod.Annotations[restoreFromKey] = "connected"
	clone := w.clone()

	ask()
	source.check(`outside.send(b'hello\n'); outside.recv(99) == b'hello\n'`)
	clone.check("outside.recv(99) == b''")
	for _, pair := range []string{"loopback", "by_pod_ip"} {
		clone.check("_, near, far = " + pair + "; far.send(b'back'); far.recv(99) == b'queued' and near.recv(99) == b'back'")
	}
	clone.check("unix[0].send(b'x'); unix[1].recv(9) == b'x'")
	assert.Equal(t, "UDP address", eval[string](clone, "udp.getsockname()[0]"), clone.Pod.IP)
	conn, err := net.Dial("tcp", string(observe.ServerOn(clone.Pod.IP, eval[int](clone, "by_pod_ip[0].getsockname()[1]"))))
	assert.Must(t, err)
	assert.Must(t, conn.Close())
}

func TestCaptureUnderLoad(t *testing.T) {
	w := newWorkload(t, warmProbe).setup("warm = False")
	source := w.start()
	token := source.token()

	var stop atomic.Bool
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop.Store(true)
	for range 4 {
		clients.Go(func() {
			for i := 0; i < 20_000 && !stop.Load(); i++ {
				if got, err := observe.Ask[string](t.Context(), source.server, http.MethodGet, "/", ""); err != nil || got != token {
					t.Errorf("a request during the capture got %q, %v", got, err)
					return
				}
			}
		})
	}
	source.run("warm = True")
	source.expect(observe.Capture, "Captured")
	stop.Store(true)
	assert.Equal(t, "token", w.clone().token(), token)
}
