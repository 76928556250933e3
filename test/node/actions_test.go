package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestEveryActionOnEveryTransport(t *testing.T) {
	t.Parallel()
	signals := map[string]string{"pre": "USR1", "post": "USR2", "restore": "HUP"}
	for name, transport := range map[string]func(action string) string{
		"file":     func(action string) string { return "{file: {path: /tmp/told/" + action + "}}" },
		"exec":     func(action string) string { return "{exec: {command: [touch, /tmp/told/" + action + "]}}" },
		"signal":   func(action string) string { return "{signal: {name: " + signals[action] + "}}" },
		"httpPost": func(string) string { return hook },
	} {
		t.Run(name, func(t *testing.T) {
			lifecycle := fmt.Sprintf("lifecycle: {preCheckpoint: %s, postCheckpoint: %s, postRestore: %s}",
				transport("pre"), transport("post"), transport("restore"))
			w := newWorkload(t, warmProbe, lifecycle).setup(`
os.mkdir('/tmp/told')
def note(action):
    open('/tmp/told/' + action, 'w').close()
    return 200
told = lambda: set(os.listdir('/tmp/told'))
on_hook = lambda event: note({'checkpointing': 'pre', 'captured': 'post', 'restored': 'restore'}[event])
for number, action in (signal.SIGUSR1, 'pre'), (signal.SIGUSR2, 'post'), (signal.SIGHUP, 'restore'):
    signal.signal(number, lambda *_, action=action: note(action))`)
			source := w.source()
			source.awaitTrue("told() == {'pre', 'post'}")
			clone := w.clone()
			clone.awaitTrue("told() - {'pre'} == {'restore'}")
			if name == "file" {
				clone.check("'pre' not in told()") // no action file is part of a snapshot
			}
		})
	}
}

func TestNotRunningBeforePostRestore(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, httpLifecycle).
		setup("accept = False; on_hook = lambda event: 200 if accept or event != 'restored' else 503")
	w.source()
	clone := w.create()
	started := make(chan error, 1)
	go func() { started <- clone.Start(t.Context()) }()
	clone.awaitTrue("events.count('restored') >= 2")
	status, err := clone.Status(t.Context())
	assert.Must(t, err)
	assert.Equal(t, "state", status.GetState(), runtimeapi.ContainerState_CONTAINER_CREATED)

	// The clone may be held still before its answer is out.
	_, _ = observe.Eval[*struct{}](t.Context(), clone.server, "accept = True")
	assert.Must(t, <-started)
	clone.expect(observe.Start, "Restored")
}

func TestPostRestoreFileThatIsThereAlready(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "lifecycle: {postRestore: {file: {path: /app/example.py}}}")
	w.source().check("os.path.exists('/app/example.py')")
	w.start().expect(observe.Start, "PostRestoreFailed", "/app/example.py")
}

func TestSignalToAProcessBehindAShell(t *testing.T) {
	t.Parallel()
	signal := "signal: {name: SIGUSR1, process: python3}"
	w := newWorkload(t, "checkpointReadinessProbe: {"+signal+"}", "lifecycle: {postRestore: {"+signal+"}}")
	puppet := observe.Puppet("signal.signal(signal.SIGUSR1, lambda *_: events.append('restored'))")
	w.container.Command = append([]string{"sh", "-c", `"$@"; exit`, "sh"}, puppet...)
	w.source()
	w.clone().awaitEvents("restored")
}

func TestIdentity(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "perPodEnv: [POD_NAME]").env("POD_NAME", "$(name)")
	w.source().check("not os.path.exists('/snapshot-control/identity.json')")
	type identity struct {
		PodName, Namespace, PodUID, NodeName, Snapshot, Seed string
		PodIPs                                               []string
		Env                                                  map[string]string
	}
	seeds := map[string]bool{}
	for range 2 {
		clone := w.clone()
		ipv6 := eval[string](clone, `
line = next(line for line in open('/proc/net/if_inet6') if line.startswith('fd'))
socket.inet_ntop(socket.AF_INET6, bytes.fromhex(line[:32]))`)
		got := eval[identity](clone, "json.load(open('/snapshot-control/identity.json'))")
		assert.Equal(t, "podName", got.PodName, clone.Pod.Name)
		assert.Equal(t, "namespace", got.Namespace, w.pod.Namespace)
		assert.Equal(t, "podUID", got.PodUID, clone.Pod.UID)
		assert.Equal(t, "nodeName", got.NodeName, testenv.NodeName)
		assert.Equal(t, "snapshot", got.Snapshot, w.snapshots()[0].ID)
		assert.Equal(t, "env", got.Env["POD_NAME"], clone.Pod.Name)
		assert.Equal(t, "podIPs", strings.Join(got.PodIPs, ","), clone.Pod.IP+","+ipv6)
		assert.Equal(t, "length of the seed", len(got.Seed), 64)
		seeds[got.Seed] = true
	}
	assert.Equal(t, "distinct seeds", len(seeds), 2)
}

func TestDynamoApplication(t *testing.T) {
	const application = `
import time
control = os.environ['DYN_SNAPSHOT_CONTROL_DIR']
assert control == os.environ['SNAPSHOT_CONTROL_DIR']
open(control + '/ready-for-snapshot', 'w').close()
while not os.path.exists(control + '/restore-complete'):
    assert not os.path.exists(control + '/snapshot-complete')
    time.sleep(0.01)`
	const probe = "checkpointReadinessProbe: {file: {path: /snapshot-control/ready-for-snapshot}}"
	for name, ownVolume := range map[string]bool{"own volume": true, "no volume": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorkload(t, probe).setup(application)
			if ownVolume {
				w.mount("empty-dir", "/snapshot-control", nil)
			}
			token := w.source().token()
			clone := w.clone()
			assert.Equal(t, "token", clone.token(), token)
			assert.Equal(t, "token after a restart", clone.restart().token(), token)

			breakCRIU(t, "exit 1")
			cold := w.start()
			cold.expect(observe.Start, "RestoreFailed")
			cold.check("os.path.exists(control + '/restore-failed')")
		})
	}
	newWorkload(t, warmProbe).start().check("'SNAPSHOT_CONTROL_DIR' not in os.environ")
}

func TestHooksStayInsideTheContainer(t *testing.T) {
	onNode := t.TempDir()
	assert.Must(t, os.WriteFile(filepath.Join(onNode, "warm"), nil, 0o644))
	link := fmt.Sprintf("os.symlink(%q, '/tmp/out')", onNode)
	file := "checkpointReadinessProbe: {file: {path: /tmp/out/warm}}"
	http := "checkpointReadinessProbe: {httpGet: {path: /x, port: 8080}}"
	answer := func(body string) string { return "def do_GET(self):\n    " + body + "\nHandler.do_GET = do_GET" }
	var replicas []*replica
	for _, c := range [][2]string{
		{file, link},
		{file, "os.mkdir('/tmp/out'); os.mkfifo('/tmp/out/warm')"},
		{file, "os.mkdir('/tmp/out'); os.symlink('/dev/zero', '/tmp/out/warm')"},
		{http, answer("self.send_response(302); self.send_header('Location', '/warm'); self.end_headers()")},
		{http, answer("signal.pause()")},
		{http, answer("self.wfile.write(b'HTTP/1.1 200 OK\\r\\n')\n    for _ in range(10**6): self.wfile.write(b'X: y\\r\\n' * 99)")},
		{"checkpointReadinessProbe: {exec: {command: [sleep, infinity]}}", "None"},
	} {
		replicas = append(replicas, newWorkload(t, c[0]).setup(c[1]).start())
	}
	for _, r := range replicas {
		r.token()
	}
	replicas[0].expectNoCaptureYet(replicas[1:]...)
	replicas[len(replicas)-1].check("sum(name.isdigit() for name in os.listdir('/proc')) <= 3")

	writer := newWorkload(t, warmProbe, "lifecycle: {postCheckpoint: {file: {path: /tmp/out/told}}}").
		setup(link, fmt.Sprintf("os.makedirs(%q)", onNode)).
		source()
	writer.awaitTrue("os.path.exists('/tmp/out/told')")
	if _, err := os.Stat(filepath.Join(onNode, "told")); err == nil {
		t.Error("an action followed a symlink out of the container")
	}
}
