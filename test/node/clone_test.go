package node_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestCloneIsAnOrdinaryContainer(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, httpLifecycle).setup("print('cold start')")
	w.security().Seccomp = &runtimeapi.SecurityProfile{ProfileType: runtimeapi.SecurityProfile_RuntimeDefault}
	w.limit(&runtimeapi.LinuxContainerResources{MemoryLimitInBytes: 256 << 20, OomScoreAdj: 900})
	source := w.source()
	source.expect(observe.Start, "NoSnapshot")
	source.awaitEvents("checkpointing", "captured")
	token := source.token()
	source.remove()

	w.container.Linux.Resources.OomScoreAdj = 950
	clone := w.clone()
	assert.Equal(t, "token", clone.token(), token)
	clone.awaitEvents("checkpointing", "restored")
	assert.Equal(t, "hostname", eval[string](clone, "socket.gethostname()"), clone.Pod.Name)
	assert.Equal(t, "PID", eval[int](clone, "os.getpid()"), 1)
	assert.Equal(t, "OOM score", eval[int](clone, "int(open('/proc/1/oom_score_adj').read())"), 950)
	assert.Equal(t, "memory limit", eval[int](clone, `
limits = ['/sys/fs/cgroup/memory.max', '/sys/fs/cgroup/memory/memory.limit_in_bytes']
int(open(next(filter(os.path.exists, limits))).read())`), 256<<20)
	clone.check(`'Seccomp:\t2' in open('/proc/1/status').read()`)

	pid, err := clone.PID(t.Context())
	assert.Must(t, err)
	cgroups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	assert.Must(t, err)
	contains(t, string(cgroups), clone.ID)
	if strings.Contains(string(cgroups), source.ID) {
		t.Errorf("the clone is in a cgroup of its source:\n%s", cgroups)
	}

	clone.run("print('to stdout'); print('to stderr', file=open('/dev/stderr', 'w'), flush=True)")
	clone.awaitLog("to stdout")
	origin, own, _ := strings.Cut(clone.awaitLog("to stderr"), "\n")
	contains(t, origin, "rekindle: restored from snapshot ")
	assert.Equal(t, "size of the clone's own log", len(own), len("to stdout\nto stderr\n"))
	command, err := clone.Output(t.Context(), "cat", "/proc/1/cmdline")
	assert.Must(t, err)
	contains(t, command, "puppet.py")

	assert.Must(t, clone.Stop(t.Context(), time.Minute))
	assert.Equal(t, "exit code", clone.awaitExit().GetExitCode(), 42)
}

func TestCrashedContainerIsRestored(t *testing.T) {
	t.Parallel()
	source := newWorkload(t, warmProbe).source()
	token := source.token()
	restarted := source.restart()
	restarted.expect(observe.Start, "Restored")
	assert.Equal(t, "token", restarted.token(), token)
}

func TestCloneThatEndsAtOnceKeepsItsExitCode(t *testing.T) {
	w := newWorkload(t, "checkpointReadinessProbe: {file: {path: /tmp/warm}}", "lifecycle: {postRestore: {file: {path: /tmp/go}}}")
	const script = "touch /tmp/warm; until [ -e /tmp/go ]; do sleep 0.05; done; sleep 0.02; echo done; exit 7"
	w.container.Command = []string{"sh", "-c", script}
	w.source()
	clone := w.clone()
	assert.Equal(t, "exit code", clone.awaitExit().GetExitCode(), 7)
	clone.awaitLog("done")
}

func TestCloneWithATerminal(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe)
	w.container.Tty, w.container.Stdin = true, true
	token := w.source().token()
	clone := w.clone()
	assert.Equal(t, "token", clone.token(), token)
	clone.check("print('on the terminal'); os.isatty(1)")
	clone.awaitLog("on the terminal")
}

func TestCloneOnTheHostNetwork(t *testing.T) {
	w := newWorkload(t, warmProbe, httpLifecycle)
	w.pod.HostNetwork = true
	source := w.source()
	token := source.token()

	// While the source has the port, the restore fails as the cold start then does.
	rival := w.start()
	rival.expect(observe.Start, "RestoreFailed", "port")
	rival.awaitExit()
	source.remove()
	clone := w.clone()
	assert.Equal(t, "token", clone.token(), token)
	assert.Equal(t, "hostname", eval[string](clone, "socket.gethostname()"), testenv.NodeName)
}

func TestCloneInASharedPIDNamespace(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, httpLifecycle)
	w.pod.SharePID = true
	token := w.source().token()
	clone := w.clone()
	assert.Equal(t, "token", clone.token(), token)
	clone.check("'pause' in open('/proc/1/cmdline').read()")
}

func TestPrivilegedClone(t *testing.T) {
	w := newWorkload(t, warmProbe)
	w.pod.Privileged, w.security().Privileged = true, true
	const privileges = "[line for line in open('/proc/1/status') if line.startswith('Cap')][2] + str(sorted(os.listdir('/dev')))"
	want := eval[string](w.source(), "token + "+privileges)
	assert.Equal(t, "token and privileges", eval[string](w.clone(), "token + "+privileges), want)
}

func TestRestoreNeedsNoDaemon(t *testing.T) {
	w := newWorkload(t, warmProbe, httpLifecycle)
	token := w.source().token()
	planned := w.create()
	stopService(t, testenv.Rekindled)
	assert.Must(t, planned.Start(t.Context()))
	assert.Equal(t, "token", planned.token(), token)

	unplanned := w.start()
	if unplanned.token() == token {
		t.Error("a container that had no plan was restored")
	}
	assert.Must(t, testenv.Rekindled.Start(t.Context()))
	planned.expect(observe.Start, "Restored")
	unplanned.expect(observe.Start, "NotPrepared")
	unplanned.awaitEvents("failed")
}

func TestPodThatDidNotOptInIsUntouched(t *testing.T) {
	t.Parallel()
	w := newWorkload(t)
	clear(w.pod.Annotations)
	r := w.start()
	r.check("not os.path.exists('/snapshot-control') and not os.path.exists('/.rekindle') and 'GODEBUG' not in os.environ")
	r.check(`'Seccomp:\t0' in open('/proc/1/status').read()`)
}

func TestPodOnPlainRuncIsReleased(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, "checkpointReadinessProbe: {exec: {command: [/bin/true]}}", httpLifecycle)
	w.pod.RuntimeHandler = ""
	r := w.start()
	r.expect(observe.Start, "WrongRuntime", "runtimeClassName: rekindle")
	r.awaitEvents("failed")
}

// A process that takes no notice is stopped for its patches. One that would notice gets them another way.
func TestCloneIsToldOfNoStop(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{
		"no handler": "",
		"handler":    "signal.signal(signal.SIGCONT, lambda *_: heard.append('SIGCONT'))",
		"blocked":    "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])",
		"parent": `
import subprocess
child = subprocess.Popen(['sleep', '999'])
signal.signal(signal.SIGCHLD, lambda *_: heard.append('SIGCHLD'))`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkload(t, warmProbe).setup("import random; heard = []", setup)
			source := w.source()
			clone := w.clone()
			clone.check("not heard and not signal.sigpending()")
			assert.Equal(t, "whether they draw alike",
				eval[float64](clone, "random.random()") == eval[float64](source, "random.random()"), false)
		})
	}
}
