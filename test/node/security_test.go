package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestNamedSnapshotKeepsItsNamespaceAndPrivileges(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe)
	w.pod.Annotations[checkpointKey] = "powerful"
	w.security().Capabilities = &runtimeapi.Capability{AddCapabilities: []string{"SYS_ADMIN"}}
	w.source()
	w.pod.Annotations = map[string]string{restoreFromKey: "powerful"}

	newWorkload(t).like(w).start().expect(observe.Start, "NoSnapshot")
	climbing := newWorkload(t).like(w)
	climbing.pod.Annotations[restoreFromKey] = "../" + w.pod.Namespace + "/powerful"
	climbing.start().expect(observe.Start, "InvalidSettings")

	w.security().Capabilities = nil
	w.start().expect(observe.Start, "SnapshotMismatch", "capability set differs")
}

func TestPodCannotSetCRIUOptions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	options := filepath.Join(dir, "criu.conf")
	marker := filepath.Join(dir, "marker")
	assert.Must(t, os.WriteFile(options, []byte("log-file "+marker+"\nno-such-option\n"), 0o644))
	// The test node's containerd passes this annotation on, as one with pod_annotations = ["*"] does.
	w := newWorkload(t, warmProbe).
		setup(preamble, `watches = [watch(write('/tmp/x\nno-such-option', '')), watch(write('/tmp/"', ''))]`)
	w.pod.Annotations["org.criu.config"] = options
	w.source()
	w.clone()
	if _, err := os.Stat(marker); err == nil {
		t.Error("CRIU read the pod's options")
	}
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	t.Parallel()
	onNode := t.TempDir()
	w := newWorkload(t, warmProbe).mount("empty-dir", "/data", nil).mount("empty-dir", "/snapshot-control", nil).
		setup(fmt.Sprintf(`
os.remove('/data/directory'); os.mkdir('/data/directory'); open('/data/directory/file', 'w').close()
os.symlink(%[1]q, '/to-the-node')
os.makedirs(%[1]q); open('/to-the-node/file', 'w').close()`, onNode))
	// As an init container could leave the volumes.
	startWithLinks := func() *replica {
		r := w.create()
		assert.Must(t, os.Symlink(onNode, filepath.Join(r.config.Mounts[0].HostPath, "directory")))
		assert.Must(t, os.Symlink(filepath.Join(onNode, "identity"), filepath.Join(r.config.Mounts[1].HostPath, "identity.json")))
		assert.Must(t, r.Start(t.Context()))
		return r
	}
	startWithLinks().expect(observe.Capture, "Captured")
	clone := startWithLinks()
	clone.expect(observe.Start, "Restored")
	clone.check("os.path.exists('/data/directory/file') and not os.path.islink('/data/directory')")
	clone.check("os.path.exists('/to-the-node/file') and not os.path.islink('/snapshot-control/identity.json')")
	if written, err := os.ReadDir(onNode); err != nil || len(written) > 0 {
		t.Errorf("on the node: %v, %v; want nothing", written, err)
	}
}

func TestOnlyRootReadsTheStoreAndThePlans(t *testing.T) {
	w := newWorkload(t, warmProbe).setup("big = os.urandom(8 << 20)")
	w.source()
	clone := w.clone()
	open := output(t, "find", "/var/lib/rekindle", "/run/rekindle", "-name", "control", "-prune", "-o", "-perm", "/077", "-print")
	assert.Equal(t, "files that others may use", open, "")
	assert.Equal(t, "what a container sees of the store",
		strings.Join(eval[[]string](clone, "os.listdir('/.rekindle')"), " "), "pages-1.img")
	clone.check("not os.access('/.rekindle/pages-1.img', os.W_OK)")
}
