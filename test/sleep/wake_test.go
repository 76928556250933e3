package sleep_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// echoes are in a child process. Each answers a line with its client's address.
const echoes = `
import socketserver, threading
class Stream(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile: self.wfile.write(f'{self.client_address}\n'.encode())
class Datagram(socketserver.DatagramRequestHandler):
    def handle(self): self.wfile.write(f'{self.client_address}\n'.encode())
if os.fork() == 0:
    for server in (socketserver.ThreadingTCPServer(('', 7000), Stream), socketserver.UDPServer(('', 7001), Datagram),
                   socketserver.ThreadingUnixStreamServer('/out/socket', Stream)):
        threading.Thread(target=server.serve_forever).start()
    signal.pause()`

func dial(t *testing.T, network, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, addr)
	assert.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func exchange(t *testing.T, conn net.Conn) string {
	t.Helper()
	fmt.Fprintln(conn)
	line, err := bufio.NewReader(conn).ReadString('\n')
	assert.Must(t, err)
	return strings.TrimSpace(line)
}

func seesOwnAddress(t *testing.T, conn net.Conn) {
	t.Helper()
	host, port, _ := net.SplitHostPort(conn.LocalAddr().String())
	assert.Equal(t, "the client's address", exchange(t, conn), fmt.Sprintf("('%s', %s)", host, port))
}

func TestEachCauseWakesIt(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, echoes)
	dir := tr.shareDir()
	tr.template.Annotations[afterKey] = "1s"
	p := tr.run()
	token := p.Token()
	var open net.Conn
	for _, step := range []struct {
		cause string
		wake  func()
	}{
		{"a connection to port 7000", func() {
			open = dial(t, "tcp", string(p.Server(7000)))
			seesOwnAddress(t, open)
		}},
		{"data on a connection of port 7000", func() { seesOwnAddress(t, open) }},
		{"a datagram to port 7001", func() { seesOwnAddress(t, dial(t, "udp", string(p.Server(7001)))) }},
		{`a connection to the Unix socket "/out/socket"`, func() {
			conn := dial(t, "unix", filepath.Join(dir, "socket"))
			defer conn.Close()
			exchange(t, conn)
			awake(p, "CannotSleep", "a Unix connection from outside the pod")
		}},
		{`the command "cat"`, func() { says(t, tr.Kubectl("exec", p.Name, "--", "cat", "/proc/1/status"), "TracerPid:\t0") }},
	} {
		assert.Equal(t, "the cause", cycle(t, p, step.wake).Cause, step.cause)
	}
	assert.Equal(t, "token", p.Token(), token)
}

const noteStop = `
note = lambda what: print(what, token, file=open('/out/log', 'a'), flush=True)
signal.signal(signal.SIGTERM, lambda *_: (note('signal'), os._exit(0)))
is_hook = lambda request: request.headers['User-Agent'].startswith('kube-lifecycle')
Handler.do_GET = lambda self: self.answer(200, is_hook(self) and note('preStop'))`

// withPreStop adds a hook that asks for just what the probe does.
func withPreStop(tr *trial) {
	tr.main.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: tr.main.ReadinessProbe.HTTPGet}}
}

func TestAStopGoesAsItWouldHave(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, noteStop)
	dir := tr.shareDir()
	p := tr.run()
	token := p.Token()
	stopNotes(t, p.Asleep(), dir, "signal "+token+"\n")
}

func stopNotes(t *testing.T, p *kube.Pod, dir, want string) {
	t.Helper()
	p.Kubectl("delete", "pod", p.Name)
	log, err := os.ReadFile(filepath.Join(dir, "log"))
	assert.Must(t, err)
	assert.Equal(t, "what it noted", string(log), want)
}

// Each thread waits in its own way, for 5 seconds or an hour, and notes when it has returned.
const timers = `
import ctypes, select, threading, time
libc = ctypes.CDLL(None)
span = lambda seconds: (ctypes.c_long * 2)(seconds, 0)
waits = {
    'sleep': time.sleep, 'futex': threading.Event().wait, 'select': lambda s: libc.select(0, None, None, None, span(s)),
    'poll': lambda s: libc.poll(None, 0, s * 1000), 'ppoll': lambda s: libc.ppoll(None, 0, span(s), None),
    'epoll': lambda s: libc.epoll_wait(libc.epoll_create1(0), span(0), 1, s * 1000),
    'nanosleep': lambda s: libc.nanosleep(span(s), None),
}
ended, waiters = {}, []
def wait_in(name, seconds):
    result = waits[name](seconds)
    ended[name, seconds] = (time.monotonic(), result)
def begin():
    global began
    began = time.monotonic()
    for name in waits:
        for seconds in 5, 3600:
            waiters.append(threading.Thread(target=wait_in, args=(name, seconds), daemon=True))
            waiters[-1].start()
def report():
    woken = time.monotonic()
    for waiter in waiters[::2]: waiter.join(60)
    return [f'{key}: {result}, {at - woken:.1f} s after the wake' for key, (at, result) in ended.items()
            if result or key[1] != 5 or abs(at - woken) > 2] + [f'{len(ended)} have ended after {woken - began >= 5}']`

func TestTimersThatFellDueFireAtTheWake(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, timers)
	tr.template.Annotations[afterKey] = "1s"
	p := tr.run()
	kube.Eval[struct{}](p, "begin()")
	cycle(t, p, func() {
		probeRounds(t, p, 9)
		assert.Equal(t, "the waits", strings.Join(kube.Eval[[]string](p, "report()"), "; "), "7 have ended after True")
	})
}

// The parent looks at its child's heartbeat each second, as gunicorn does. The child is slow to get going.
const heartbeat = `
import mmap, select, struct, time
beat = mmap.mmap(-1, 16)
if os.fork() == 0:
    while True:
        struct.pack_into('d', beat, 0, time.monotonic())
        select.select([], [], [], 0.5)
        select.select([], [], [], 0.01)
if os.fork() != 0:
    while True:
        select.select([], [], [], 1)
        last, oldest = struct.unpack('dd', beat)
        struct.pack_into('d', beat, 8, max(oldest, time.monotonic() - last) if last else 0)`

func TestAParentDoesNotTakeItsChildForHung(t *testing.T) {
	t.Parallel()
	p := newTrial(t, heartbeat).run()
	cycle(t, p, func() {
		probeRounds(t, p, 7)
		if age := kube.Eval[float64](p, "time.sleep(1); struct.unpack_from('d', beat, 8)[0]"); age == 0 || age > 4 {
			t.Errorf("the oldest heartbeat that it has seen was %.1f s old", age)
		}
	})
}
