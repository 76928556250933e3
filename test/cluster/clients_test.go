package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// slowOrders makes the puppet post each order to the backend's ledger, and be busy with one at any moment of a load.
const slowOrders = `
taken = []
def do_PUT(self):
    taken.append(self.path)
    time.sleep(0.3)
    ask(f'ledger.append({self.path!r})')
    self.answer(200, None)
Handler.do_PUT = do_PUT
def server_activate(self):
    global listening_since
    self.socket.listen(128)
    listening_since = time.time_ns()
Server.server_activate = server_activate`

// A load sends a pod 25 orders a second, each once and on a connection of its own.
type load struct {
	*kube.Pod
	stop     context.CancelFunc
	requests sync.WaitGroup

	mu       sync.Mutex
	answered []string
	// refused has the time at which each such request began, and failed all other errors.
	refused []time.Time
	failed  []error
}

func startLoad(t *testing.T, p *kube.Pod) *load {
	ctx, stop := context.WithTimeout(t.Context(), observe.Patience)
	l := &load{Pod: p, stop: stop}
	server := p.Server(8080)
	l.requests.Go(func() {
		ticks := time.NewTicker(40 * time.Millisecond)
		defer ticks.Stop()
		for i := 0; ctx.Err() == nil; i++ {
			l.requests.Go(func() { l.send(t.Context(), server, fmt.Sprintf("/%s/%d", p.Name, i)) })
			<-ticks.C
		}
	})
	return l
}

func (l *load) send(ctx context.Context, server observe.Server, order string) {
	began := time.Now()
	err := put(ctx, new(net.Dialer), server, order)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		l.answered = append(l.answered, order)
	case errors.Is(err, syscall.ECONNREFUSED):
		l.refused = append(l.refused, began)
	default:
		l.failed = append(l.failed, err)
	}
}

func put(ctx context.Context, dialer *net.Dialer, server observe.Server, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, "http://"+string(server)+path, nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}
	client := http.Client{Transport: transport, Timeout: observe.Patience}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

func (l *load) count(read func() int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return read()
}

func (l *load) awaitSome(what string, read func() int) {
	l.Eventually(what, func() error {
		if l.count(read) < 5 {
			return errors.New("there are too few")
		}
		return nil
	})
}

func (l *load) finish() {
	l.awaitSome("answers", func() int { return len(l.answered) })
	l.stop()
	l.requests.Wait()
	listeningSince := time.Unix(0, kube.Eval[int64](l.Pod, "listening_since"))
	if slices.ContainsFunc(l.refused, listeningSince.Before) {
		l.failed = append(l.failed, errors.New("a request was refused though the server listened"))
	}
}

// An audit holds the backend's ledger against what the clients were told.
type audit struct {
	Failures string
	// Ledger is true if it has each answered order once, and no other.
	Ledger bool
	// Foreign counts the orders that the second pod remembers of the first.
	Foreign int
}

// auditWithSecondPod ends the first load, and repeats it on a second pod, which Rekindle must restore.
func (tr *trial) auditWithSecondPod(backend *kube.Pod, first *load) audit {
	tr.captured(first.Pod)
	first.finish()
	second := startLoad(tr.t, tr.restored(tr.run()))
	second.finish()
	ledger := kube.Eval[[]string](backend, "sorted(ledger)")
	answered := slices.Concat(first.answered, second.answered)
	slices.Sort(answered)
	a := audit{Ledger: slices.Equal(ledger, answered), Foreign: kube.Eval[int](second.Pod, "len(taken)") - len(second.answered)}
	if err := errors.Join(slices.Concat(first.failed, second.failed)...); err != nil {
		a.Failures = err.Error()
	}
	return a
}

func TestRequestsOnceReadyAreDoneOnce(t *testing.T) {
	bothWays(t, audit{Ledger: true}, func(tr *trial) audit {
		backend := tr.backend()
		kube.SetUp(tr.template, slowOrders)
		// Kubelet's own probe cannot be held if it is a command.
		listens := &corev1.ExecAction{Command: []string{"grep", "-q", ":1F90 ", "/proc/net/tcp"}}
		tr.main.ReadinessProbe.ProbeHandler = corev1.ProbeHandler{Exec: listens}
		return tr.auditWithSecondPod(backend, startLoad(tr.t, tr.run().Ready()))
	})
}

// stall makes the puppet wait, before it listens, until the function is called. No volume changes by that.
func (tr *trial) stall() (goOn func()) {
	dir := tr.t.TempDir()
	lock, err := os.Create(filepath.Join(dir, "lock"))
	assert.Must(tr.t, err)
	tr.t.Cleanup(func() { lock.Close() })
	assert.Must(tr.t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	tr.mount("stall", hostPath(dir))
	kube.SetUp(tr.template, "import fcntl\nwith open('/stall/lock') as lock: fcntl.flock(lock, fcntl.LOCK_SH)")
	return func() { assert.Must(tr.t, syscall.Flock(int(lock.Fd()), syscall.LOCK_UN)) }
}

func TestServerUnderSteadyLoadIsCapturedBeforeItsFirstClient(t *testing.T) {
	bothWays(t, audit{Ledger: true}, func(tr *trial) audit {
		backend := tr.backend()
		kube.SetUp(tr.template, slowOrders)
		goOn := tr.stall()
		first := startLoad(tr.t, tr.run())
		first.awaitSome("refusals", func() int { return len(first.refused) })
		goOn()
		return tr.auditWithSecondPod(backend, first)
	})
}

func TestAClientBeforeTheProbeRulesOutTheCapture(t *testing.T) {
	t.Parallel()
	const warmedByAnOrder = `
warm = False
def do_PUT(self): global warm; warm = True; self.answer(200, None)
Handler.do_PUT = do_PUT`
	t.Run("from another pod", func(t *testing.T) {
		t.Parallel()
		tr := newTrial(t, true)
		client := tr.backend()
		kube.SetUp(tr.template, warmedByAnOrder)
		tr.main.ReadinessProbe.HTTPGet.Path = "/warm"
		p := tr.run()
		p.Token()
		const order = "from urllib.request import *; urlopen(Request('http://%s', method='PUT')).status"
		kube.Eval[int](client, fmt.Sprintf(order, p.Server(8080)))
		clientIP, _, err := net.SplitHostPort(string(client.Server(8080)))
		assert.Must(t, err)
		tr.reports(p, kube.Checkpointed, "InService", clientIP+" on port 8080")
	})
	t.Run("from an ingress on the node", func(t *testing.T) {
		t.Parallel()
		tr := newTrial(t, true)
		tr.set(kube.WarmProbe)
		kube.SetUp(tr.template, warmedByAnOrder)
		p := tr.run().Ready()
		notRoot := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
			return socket.Control(func(fd uintptr) { assert.Must(t, syscall.Fchown(int(fd), 101, 101)) })
		}}
		assert.Must(t, put(t.Context(), &notRoot, p.Server(8080), "/"))
		tr.reports(p, kube.Checkpointed, "InService", "on port 8080")
	})
}

func TestNoCaptureInTheMiddleOfPostStart(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, true)
	tr.set("allow: [PostStart]")
	// The hook ends only after the server has been listening for longer than the daemon takes to notice.
	script := "until grep -q ':1F90 ' /proc/net/tcp; do sleep 0.1; done; echo begun >> /tmp/hook; sleep 2; echo ended >> /tmp/hook"
	hook := &corev1.ExecAction{Command: []string{"sh", "-c", script}}
	tr.main.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: hook}}
	tr.captured(tr.run())
	clone := tr.restored(tr.run())
	assert.Equal(t, "the hook's lines", kube.Eval[string](clone, "open('/tmp/hook').read()"), "begun\nended\nbegun\nended\n")
}

// givesUpWithoutItsPort is a server that logs its failure to bind, and stays.
const givesUpWithoutItsPort = `
try: socket.create_server(('', port)).close()
except OSError: print('taken'); signal.pause()`

func TestAnotherPodCannotPassTheProbe(t *testing.T) {
	bothWays(t, true, func(tr *trial) bool {
		port := int32(18080)
		if tr.rekindle {
			port++
		}
		*tr.main = kube.Puppet("main", port)
		tr.main.Ports = nil
		tr.template.Spec.HostNetwork = true
		kube.SetUp(tr.template, givesUpWithoutItsPort)
		tr.set("allow: [Connections]")
		token := func(p *kube.Pod) string {
			token, err := observe.Eval[string](tr.t.Context(), p.Server(int(port)), "token")
			assert.Must(tr.t, err)
			return token
		}
		plain := tr.template.DeepCopy()
		plain.Annotations, plain.Spec.RuntimeClassName = nil, nil
		owner := tr.Run(plain).Ready()
		unbound := tr.run().Ready()
		if tr.rekindle {
			unbound.Expect(kube.Checkpointed, "False", "WaitingForCheckpointReadiness", "a process outside the pod listens there")
		}
		ownersToken := token(owner)
		tr.Kubectl("delete", "pod", owner.Name, unbound.Name)

		source := tr.captured(tr.run())
		tr.Kubectl("delete", "pod", source.Name)
		return token(tr.restored(tr.run())) != ownersToken
	})
}
