package node_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// expectNoCaptureYet needs no sleep: it waits for a later pod's capture, by which time this one's
// probe has been tried too.
func (r *replica) expectNoCaptureYet(others ...*replica) {
	r.t.Helper()
	newWorkload(r.t, warmProbe).source().remove()
	for _, each := range append(others, r) {
		if entries, err := observe.Logged(each.ID, observe.Capturing); err != nil || len(entries) > 0 {
			r.t.Fatalf("%s was captured before its probe passed: %v, %v", each.Pod.Name, entries, err)
		}
	}
}

func TestProbesHoldBackTheCapture(t *testing.T) {
	probes := []struct{ handler, pass string }{
		{"file: {path: /tmp/warm}", "open('/tmp/warm', 'w').close()"},
		{"httpGet: {path: /warm, port: web}", "warm = True"},
		{"tcpSocket: {port: '9000'}", "listener = socket.create_server(('', 9000))"},
		{"exec: {command: [test, -e, /tmp/warm]}", "open('/tmp/warm', 'w').close()"},
		{"signal: {name: usr1}", "import ctypes; libc = ctypes.CDLL(None); libc.signal(signal.SIGUSR1, libc.getpid)"},
	}
	var replicas []*replica
	for _, probe := range probes {
		w := newWorkload(t, "checkpointReadinessProbe: {"+probe.handler+"}").setup("warm = False")
		w.container.Annotations = map[string]string{"io.kubernetes.container.ports": `[{"name":"web","containerPort":8080}]`}
		replicas = append(replicas, w.start())
	}
	for _, r := range replicas {
		r.token()
	}
	replicas[0].expectNoCaptureYet(replicas[1:]...)
	for i, r := range replicas {
		r.run(probes[i].pass)
	}
	for _, r := range replicas {
		r.expect(observe.Capture, "Captured")
	}
}

func TestProbePacing(t *testing.T) {
	const paced = "checkpointReadinessProbe: {httpGet: {path: /warm, port: 8080}, initialDelaySeconds: 2, successThreshold: 2}"
	w := newWorkload(t, paced).
		setup(`
import time
answers, asked = [200, 503, 200, 200, 200], []
def do_GET(self):
    asked.append(time.time())
    self.answer(answers[len(asked) - 1], None)
Handler.do_GET = do_GET`)
	r := w.source()
	status, err := r.Status(t.Context())
	assert.Must(t, err)
	assert.Equal(t, "tries", eval[int](r, "len(asked)"), 4)
	r.check(fmt.Sprintf("asked[0] >= %f", float64(status.GetStartedAt()+int64(2*time.Second))/1e9))
}

func TestRestartResetsTheProbe(t *testing.T) {
	w := newWorkload(t, "checkpointReadinessProbe: {file: {path: /data/warm}, initialDelaySeconds: 1}",
		"lifecycle: {postCheckpoint: {file: {path: /data/resume}}}", "ignoreVolumes: [/data]").
		mount("empty-dir", "/data", map[string]string{"warm": "", "resume": "", "other": ""})
	first := w.start()
	first.check("os.listdir('/data') == ['other']")
	assert.Must(t, first.Stop(t.Context(), 0))
	first.layIn("/data", "warm")

	second := first.restart()
	second.check("os.listdir('/data') == ['other']")
	second.expectNoCaptureYet()
	second.run("open('/data/warm', 'w').close()")
	second.expect(observe.Capture, "Captured")
	second.awaitTrue("os.path.exists('/data/resume')")
}

func TestNoProbeAndNoAPIServer(t *testing.T) {
	t.Parallel()
	r := newWorkload(t, httpLifecycle).start()
	r.expect(observe.Capture, "NoReadinessProbe", "checkpointReadinessProbe")
	r.awaitEvents("failed")
}
