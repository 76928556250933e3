package node_test

import (
	"os"
	"path/filepath"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestFilesComeBackAsOfTheFreeze(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).mount("empty-dir", "/data", nil).
		mount("configmap", "/config", map[string]string{"level": "debug"}).
		setup(`
import shutil, tempfile
held = [open(directory + '/held', 'w+') for directory in ('/tmp', '/data', '/dev/shm', '/snapshot-control')]
held.append(tempfile.TemporaryFile('w+'))
for f in held:
    f.write('before'); f.flush()
os.remove('/app/example.py')
shutil.rmtree('/usr/lib/python3/dist-packages/joblib')
os.symlink('/tmp/held', '/link')
config, hosts = open('/config/level'), open('/etc/hosts')`)
	source := w.source()
	source.run("for f in held: f.write(' and after'); f.flush()")

	for range 2 {
		clone := w.clone()
		clone.check("[(f.write('!'), f.seek(0), f.read())[2] for f in held] == ['before!'] * 5")
		clone.check("all(open(f.name).read() == 'before!' for f in held[:4]) and os.readlink('/link') == '/tmp/held'")
		clone.check("not os.path.exists('/app/example.py') and not os.path.exists('/usr/lib/python3/dist-packages/joblib')")
		clone.check("config.read() == 'debug' and hosts.read() == open('/etc/hosts').read()")
	}
}

func TestVolumeIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe, "ignoreVolumes: [/data]").mount("empty-dir", "/data", nil).setup(`
open('/data/closed', 'a').write('x')
held = open('/data/held', 'a'); held.write('x'); held.flush()`)
	source := w.source()
	source.run("open('/data/closed', 'a').write('later')")
	restarted := source.restart()
	restarted.expect(observe.Start, "Restored")
	restarted.check("open('/data/closed').read() == 'xlater'")

	restarted.run("held.write('later'); held.flush()")
	cold := restarted.restart()
	cold.expect(observe.Start, "VolumeConflict", "/data/held")
	cold.check("open('/data/held').read() == 'xlaterx'")
}

func TestFilesOnAHostVolume(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	model := filepath.Join(dir, "model")
	assert.Must(t, os.WriteFile(model, []byte("first"), 0o644))
	w := newWorkload(t, warmProbe, httpLifecycle)
	w.container.Mounts = []*runtimeapi.Mount{{HostPath: dir, ContainerPath: "/host"}}

	for _, writer := range []string{
		"db = open('/host/model', 'a')",
		"import ctypes; f = open('/host/model', 'r+'); ctypes.CDLL(None).mmap(0, 4096, 3, 1, f.fileno(), 0); f.close()",
	} {
		refused := w.setup(writer).start()
		refused.expect(observe.Capture, "Unsupported", `"/host/model" is open for writing on a host volume`)
		refused.awaitEvents("checkpointing", "failed")
	}

	w.setup("model = open('/host/model')").source()
	w.clone().check("model.read() == 'first'")
	assert.Must(t, os.WriteFile(model, []byte("other"), 0o644))
	w.source().expect(observe.Start, "SnapshotMismatch", "content of /host differs")
	w.clone().check("model.read() == 'other'")
}
