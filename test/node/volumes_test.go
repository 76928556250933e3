package node_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// persist gives every pod of the workload the same directory, and returns it.
func (w *workload) persist(path string, readOnly bool) string {
	dir, err := os.MkdirTemp("", "volume") // TempDir's is too long for a socket
	assert.Must(w.t, err)
	w.t.Cleanup(func() { assert.Must(w.t, os.RemoveAll(dir)) })
	w.container.Mounts = append(w.container.Mounts, &runtimeapi.Mount{HostPath: dir, ContainerPath: path, Readonly: readOnly})
	return dir
}

func (r *replica) redis(commands ...string) (answer string) {
	r.t.Helper()
	eventually(r.t, "Redis' answer", func() (err error) {
		answer, err = redis(commands...)(r.t.Context(), r.server)
		return err
	})
	return answer
}

func TestRedisKeepsItsKeys(t *testing.T) {
	assert.Must(t, testenv.NeedImage(t.Context(), testenv.ServersImage))
	bothWays(t, ":1000 :1000 :1000", func(w *workload) string {
		w.container.Image = &runtimeapi.ImageSpec{Image: testenv.ServersImage}
		w.container.Command = []string{"redis-server", "--port", "8080", "--protected-mode", "no", "--dir", "/data"}
		w.persist("/data", false)
		w.start().reports(observe.Capture, "Captured").remove()

		first := w.start().reports(observe.Start, "Restored") // its data directory is still empty
		first.redis(`EVAL "for i = 1, 1000 do redis.call('SET', i, i) end" 0`, "SAVE")
		crashed := first.restart().reports(observe.Start, "SnapshotMismatch", "content of /data differs")
		keys := crashed.redis("DBSIZE")
		previous := crashed
		for range 2 {
			assert.Must(w.t, previous.Stop(w.t.Context(), time.Minute)) // it saves as it stops
			previous = w.start().settled()
			keys += " " + previous.redis("DBSIZE")
		}
		return keys
	}, "checkpointReadinessProbe: {tcpSocket: {port: 8080}}")
}

func TestReplacedModelIsLoaded(t *testing.T) {
	bothWays(t, "old new new", func(w *workload) string {
		model := filepath.Join(w.persist("/models", true), "weights")
		publish := func(weights string) {
			assert.Must(w.t, os.WriteFile(model, []byte(weights), 0o644))
			assert.Must(w.t, os.Chtimes(model, time.Time{}, time.Unix(1e9, 0)))
		}
		publish("old")
		w.setup("with open('/models/weights') as f: weights = f.read()").start().reports(observe.Capture, "Captured")
		unchanged := eval[string](w.start().reports(observe.Start, "Restored"), "weights")
		publish("new")
		changed := w.start().reports(observe.Start, "SnapshotMismatch", "content of /models differs")
		later := w.start().reports(observe.Start, "Restored")
		return fmt.Sprint(unchanged, " ", eval[string](changed, "weights"), " ", eval[string](later, "weights"))
	}, warmProbe)
}

// An agent on the node gives each caller an identity of its own, as SPIFFE's does.
func TestWhatASocketOnAVolumeGaveIsNotShared(t *testing.T) {
	bothWays(t, "1 2", func(w *workload) string {
		agent, err := net.Listen("unix", filepath.Join(w.persist("/agent", false), "socket"))
		assert.Must(w.t, err)
		defer agent.Close()
		go func() {
			for identity := 1; ; identity++ {
				caller, err := agent.Accept()
				if err != nil {
					return
				}
				fmt.Fprint(caller, identity)
				caller.Close()
			}
		}()
		w.setup("with socket.socket(socket.AF_UNIX) as s: s.connect('/agent/socket'); identity = s.recv(9).decode()")
		first := w.start()
		first.reports(observe.Capture, "OpenedConnections", `Unix socket in the volume at "/agent"`, "allow: [Connections]")
		return eval[string](first, "identity") + " " + eval[string](w.start().settled(), "identity")
	}, warmProbe)
}

const countStarts = "with open('/data/starts', 'a') as f: f.write('x')"

func TestStartThatWritesToAVolumeIsRepeated(t *testing.T) {
	bothWays(t, "xx", func(w *workload) string {
		w.persist("/data", false)
		first := w.setup(countStarts).start()
		first.reports(observe.Capture, "VolumeChanged", `"/data" changed while it started`, "ignoreVolumes: [/data]")
		return eval[string](w.start().settled(), "open('/data/starts').read()")
	}, warmProbe)
}

func TestIgnoredVolumesAreNeitherComparedNorCarried(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "ignoreVolumes: [/data, /cache]").mount("empty-dir", "/cache", nil).
		setup(countStarts, "os.mkdir('/cache/pages'); open('/cache/pages/one', 'w').close()")
	w.persist("/data", false)
	w.source().run(countStarts)
	clone := w.clone()
	clone.check("os.listdir('/cache/pages') == []")
	clone.run("open('/cache/pages/own', 'w').close()")
	restarted := clone.restart()
	restarted.expect(observe.Start, "Restored")
	restarted.check("os.listdir('/cache/pages') == ['own']")
}

func TestNamedSnapshotNeedsItsVolumeAsAtTheFreeze(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(countStarts)
	w.persist("/data", false)
	w.pod.Annotations[checkpointKey] = "warm"
	token := w.source().token()
	delete(w.pod.Annotations, checkpointKey)
	w.pod.Annotations[restoreFromKey] = "warm"
	clone := w.clone()
	assert.Equal(t, "token", clone.token(), token)
	clone.run(countStarts)
	w.start().expect(observe.Start, "SnapshotMismatch", "content of /data differs")
}

const storedList = `
items = json.load(open('/data/list')) if os.path.exists('/data/list') else []
def add(item):
    items.append(item)
    with open('/data/list.new', 'w') as f: json.dump(items, f)
    os.rename('/data/list.new', '/data/list')`

func TestRestartFindsWhatWasStored(t *testing.T) {
	bothWays(t, "abcd", func(w *workload) string {
		first := w.mount("empty-dir", "/data", nil).setup(storedList).start().reports(observe.Capture, "Captured")
		nothingStored := first.restart().reports(observe.Start, "Restored")
		nothingStored.run("add('a'); add('b'); add('c')")
		stored := nothingStored.restart().reports(observe.Start, "SnapshotMismatch", "content of /data differs")
		return eval[string](stored, "add('d'); ''.join(json.load(open('/data/list')))")
	}, warmProbe)
}

func TestRestartRewritesItsSharedMemory(t *testing.T) {
	bothWays(t, [2]int{30, 30}, func(w *workload) [2]int {
		const size = "os.path.getsize('/dev/shm/x') >> 20"
		w.setup("with open('/dev/shm/x', 'wb') as f: f.write(b'x' * (30 << 20))").start().settled()
		clone := w.start().reports(observe.Start, "Restored")
		atFirst := eval[int](clone, size)
		clone.run("with open('/dev/shm/x', 'wb') as f: f.write(b'y' * (5 << 20))")
		return [2]int{atFirst, eval[int](clone.restart().settled(), size)}
	}, warmProbe)
}

func TestUploadStaysInItsPod(t *testing.T) {
	bothWays(t, "[]", func(w *workload) string {
		first := w.mount("empty-dir", "/data", nil).start().settled()
		first.run("with open('/data/upload', 'w') as f: f.write('private')")
		assert.Must(w.t, observe.RemoveSnapshots(w.t.Context(), w.pod.Namespace))
		first.restart().reports(observe.Capture, "InService", `restarted with files in the volume at "/data"`)
		return eval[string](w.start().settled(), "str(os.listdir('/data'))")
	}, warmProbe)
}

// consumeInput is a start that changes and removes what an init container has left.
const consumeInput = "os.remove('/data/once')\nwith open('/data/log', 'a') as f: f.write(' started')"

func TestCloneRepeatsWhatTheStartDidToItsInput(t *testing.T) {
	bothWays(t, "['log'] initialised started", func(w *workload) string {
		w.mount("empty-dir", "/data", map[string]string{"once": "", "log": "initialised"}).setup(consumeInput).start().settled()
		return eval[string](w.start().reports(observe.Start, "Restored"), "f'{os.listdir(\"/data\")} {open(\"/data/log\").read()}'")
	}, warmProbe)
}

func TestFailedRestoreGivesTheInputBack(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, httpLifecycle, "restoreTimeoutSeconds: 3").
		mount("empty-dir", "/data", map[string]string{"once": "", "log": "initialised"}).
		setup(consumeInput, "on_hook = lambda event: os._exit(1) if event == 'restored' else 200")
	w.source()
	cold := w.start()
	cold.expect(observe.Start, "RestoreFailed")
	cold.check("open('/data/log').read() == 'initialised started'")
}

// As the entrypoints of the Redis and PostgreSQL images do, in a volume that has another mounted inside it.
func TestEntrypointThatTakesAnEmptyVolume(t *testing.T) {
	bothWays(t, "999 0o700 999 0o700", func(w *workload) string {
		const root = "f'{os.stat(\"/data\").st_uid} {oct(os.stat(\"/data\").st_mode & 0o7777)}'"
		w.mount("empty-dir", "/data", nil).mount("configmap", "/data/etc/app", map[string]string{"level": "info"})
		w.setup("os.chown('/data', 999, 999); os.chmod('/data', 0o700)").start().reports(observe.Capture, "Captured")
		clone := w.start().reports(observe.Start, "Restored")
		return eval[string](clone, root) + " " + eval[string](clone.restart().reports(observe.Start, "Restored"), root)
	}, warmProbe)
}

func TestWorkloadsThatDifferOnlyInWhatTheyFindBothStayWarm(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup("with open('/data/value') as f: value = f.read()")
	variants := map[string]*workload{}
	for _, value := range []string{"a", "b"} {
		variants[value] = w.variant(t).mount("empty-dir", "/data", map[string]string{"value": value})
		variants[value].source()
	}
	for value, variant := range variants {
		assert.Equal(t, "value", eval[string](variant.clone(), "value"), value)
	}
}

func TestCommandThatOnlyLooksLeavesTheCapture(t *testing.T) {
	t.Parallel()
	r := newWorkload(t, "checkpointReadinessProbe: {file: {path: /tmp/warm}}").start()
	_, err := r.Output(t.Context(), "sh", "-ec", "ls /; touch /tmp/warm")
	assert.Must(t, err)
	r.expect(observe.Capture, "Captured")
}
