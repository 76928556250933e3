package node_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func (w *workload) named(pod string) *workload {
	v := w.variant(w.t)
	v.pod.Name = pod
	return v
}

// environments has a forked child, a program that a shell has started, and one with a name of its own.
const environments = `import ctypes, multiprocessing, subprocess
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
os.environ['MOVES'] = 'the array to the heap'
block = lambda pid: open(f'/proc/{pid}/environ').read().split('\0')
held = os.environb[b'POD']  # which a change in place would reach
own = lambda: [getenv(b'HOSTNAME').decode(), getenv(b'POD').decode(), os.environ['HOSTNAME'], os.environ['POD'],
               held.hex(), *subprocess.getoutput('env | sort').split(), *block('self')]
ours, theirs = multiprocessing.Pipe()
if os.fork() == 0:
    while theirs.recv():
        theirs.send(own())
started = subprocess.Popen('echo; exec cat', shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
other = subprocess.Popen('cat', env={'HOSTNAME': 'chosen'}, stdin=subprocess.PIPE)
started.stdout.readline()
def seen():
    ours.send(True)
    return '\n'.join(own() + ours.recv() + block(started.pid) + block(other.pid))`

func TestCloneHasItsOwnEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "perPodEnv: [POD]").setup(environments).env("POD", "is-$(name)").env("AFTER", "kept")
	cold := eval[string](w.named("the-source").source(), "seen()")
	contains(t, cold, "HOSTNAME=the-source", "POD=is-the-source", "HOSTNAME=chosen")
	for _, name := range []string{"equal-size", "short", "a-name-that-is-a-good-deal-longer-than-that-of-the-source"} {
		clone := w.named(name).clone()
		assert.Equal(t, "environments", eval[string](clone, "seen()"), strings.ReplaceAll(cold, "the-source", name))
	}
}

func TestCloneOfACloneHasItsOwnEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "perPodEnv: [POD]").setup(environments).env("POD", "is-$(name)")
	w.pod.Annotations[checkpointKey] = "first"
	cold := eval[string](w.named("the-source").source(), "seen()")
	w.pod.Annotations[restoreFromKey] = "first"
	w.pod.Annotations[checkpointKey] = "second"
	w.named("a-longer-name").clone().expect(observe.Capture, "Captured")
	w.pod.Annotations[restoreFromKey] = "second"
	delete(w.pod.Annotations, checkpointKey)
	const name = "the-longest-of-the-three-names"
	assert.Equal(t, "environments", eval[string](w.named(name).clone(), "seen()"), strings.ReplaceAll(cold, "the-source", name))
}

func TestGoHasItsOwnEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, "checkpointReadinessProbe: {httpGet: {port: 8080}}", "perPodEnv: [POD]").env("POD", "is-$(name)")
	w.container.Command = []string{"heap", "1"}
	seen := func(r *replica) string {
		_, err := observe.Ask[string](t.Context(), r.server, http.MethodGet, "/churn", "") // which collects garbage
		assert.Must(t, err)
		environment, err := observe.Ask[string](t.Context(), r.server, http.MethodGet, "/environment", "")
		assert.Must(t, err)
		return environment
	}
	cold, atStart, _ := strings.Cut(seen(w.named("the-source").source()), "at start=")
	contains(t, cold, "HOSTNAME=the-source", "Getenv=is-the-source")
	for _, name := range []string{"equal-size", "short", "a-name-that-is-a-good-deal-longer-than-that-of-the-source"} {
		want := strings.ReplaceAll(cold, "the-source", name) + "at start=" + atStart
		assert.Equal(t, "environment", seen(w.named(name).clone()), want)
	}
}

func TestAStringThatGoHasGivenOutNeverChanges(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, "checkpointReadinessProbe: {httpGet: {port: 8080}}", "perPodEnv: [POD]",
		"lifecycle: {postRestore: {httpPost: {path: /remember, port: 8080}}}").env("POD", "is-$(name)")
	w.container.Command = []string{"heap", "1"}
	w.pod.Annotations[checkpointKey] = "first"
	w.named("source").source()
	w.pod.Annotations[restoreFromKey] = "first"
	w.pod.Annotations[checkpointKey] = "second"
	w.named("a-longer-name").clone().expect(observe.Capture, "Captured")
	w.pod.Annotations[restoreFromKey] = "second"
	delete(w.pod.Annotations, checkpointKey)
	environment, err := observe.Ask[string](t.Context(), w.named("short").clone().server, http.MethodGet, "/environment", "")
	assert.Must(t, err)
	contains(t, environment, "Getenv=is-short at start=is-source,is-a-longer-name,is-short")
}

func TestEachPythonHasItsOwnHostname(t *testing.T) {
	t.Parallel()
	puppet, err := os.ReadFile("../workloads/python/puppet.py")
	assert.Must(t, err)
	for _, image := range []testenv.Image{testenv.OldScriptsImage, testenv.RecentScriptsImage} {
		w := runtimeWorkload(t, image, "python3", "-c", string(puppet))
		w.named("the-source").source()
		for _, name := range []string{"short", "a-name-that-is-a-good-deal-longer"} {
			assert.Equal(t, "HOSTNAME", eval[string](w.named(name).clone(), "os.environ['HOSTNAME']"), name)
		}
	}
}

// Ruby's ENV is a copy of the strings, which it makes at its start.
func TestRubyHasItsOwnHostname(t *testing.T) {
	t.Parallel()
	w := runtimeWorkload(t, testenv.RecentScriptsImage, "ruby", "-rsocket", "-e", `Socket.tcp_server_loop(8080) do |client|
  client.gets("\r\n\r\n")
  client.write("HTTP/1.0 200 OK\r\n\r\n", ENV["HOSTNAME"])
  client.close
end`)
	w.named("the-source").source()
	const name = "a-name-that-is-a-good-deal-longer"
	got, err := httpGet("/")(t.Context(), w.named(name).clone().server)
	assert.Must(t, err)
	assert.Equal(t, "HOSTNAME", got, name)
}

// These write their titles over the block.
func TestTitlesSurviveANewHostname(t *testing.T) {
	t.Parallel()
	assert.Must(t, testenv.NeedImage(t.Context(), testenv.ServersImage))
	for name, server := range map[string]struct {
		command []string
		ask     asker
	}{
		"nginx": {[]string{"sh", "-ec", `echo "$0" > /tmp/c; exec nginx -c /tmp/c`,
			`user root; daemon off; pid /tmp/pid; events {} http { server { listen 8080; return 200 "up"; } }`}, httpGet("/")},
		"Redis": {words("redis-server --port 8080 --protected-mode no"), redis("PING")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkload(t, "checkpointReadinessProbe: {exec: {command: [grep, -q, ':1F90 0*:0000 0A', /proc/net/tcp]}}")
			w.container.Image = &runtimeapi.ImageSpec{Image: string(testenv.ServersImage)}
			w.container.Command = server.command
			seen := func(r *replica) string {
				answer, err := server.ask(t.Context(), r.server)
				assert.Must(t, err)
				title, err := r.Output(t.Context(), "cat", "/proc/1/cmdline")
				assert.Must(t, err)
				return fmt.Sprintf("%s %s", answer, title)
			}
			cold := seen(w.named("the-source").source())
			for _, name := range []string{"short", "a-name-that-is-a-good-deal-longer"} {
				assert.Equal(t, "answer and title", seen(w.named(name).clone()), cold)
			}
		})
	}
}
