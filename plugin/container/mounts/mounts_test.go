package mounts

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func bind(source, destination string) specs.Mount {
	return specs.Mount{Type: "bind", Source: source, Destination: destination}
}

func symlink(t *testing.T, target, path string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(target, path); err != nil {
		t.Fatal(err)
	}
}

func TestKinds(t *testing.T) {
	const cri = "/run/containerd/io.containerd.grpc.v1.cri"
	owner := Owner{PodUID: "uid", SandboxID: "sid", ContainerID: "cid", ControlDir: "/run/r/control", PagesDir: "/run/r/pages"}
	pod := t.TempDir() + "/kubelet[1]/pods/uid"
	for _, dir := range []string{"configmap/conf", "empty-dir/tmp", "csi/pv-1"} {
		if err := os.MkdirAll(pod+"/volumes/kubernetes.io~"+dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, tc := range []struct {
		source string
		kind   Kind
		origin string
	}{
		{pod + "/volumes/kubernetes.io~empty-dir/tmp", Scratch, ""},
		{pod + "/volumes/kubernetes.io~configmap/conf", Content, ""},
		{pod + "/volumes/kubernetes.io~secret/tls", Content, ""},
		{pod + "/volumes/kubernetes.io~projected/kube-api-access-x", Content, ""},
		{pod + "/volumes/kubernetes.io~downward-api/info", Content, ""},
		{pod + "/volumes/kubernetes.io~csi/pv-1/mount", Persistent, "pv-1"},
		{pod + "/volume-subpaths/conf/main/0", Content, ""},
		{pod + "/volume-subpaths/tmp/main/1", Scratch, ""},
		{pod + "/volume-subpaths/pv-1/main/2", Persistent, "pv-1"},
		{pod + "/volume-subpaths/logs/main/3", Host, "logs"},
		{pod + "/etc-hosts", PodFile, ""},
		{pod + "/containers/main/1a2b", PodFile, ""},
		{pod + "2/volumes/kubernetes.io~empty-dir/tmp", Host, pod + "2/volumes/kubernetes.io~empty-dir/tmp"},
		{cri + "/sandboxes/sid/shm", Scratch, ""},
		{cri + "/sandboxes/sid/resolv.conf", PodFile, ""},
		{cri + "/containers/cid/volumes/3c4d", Scratch, ""},
		{cri + "/image-volumes/sid/digest/sub", Image, "digest/sub"},
		{owner.ControlDir, Scratch, ""},
		{owner.PagesDir, Pages, ""},
		{"/dev/shm", Host, "/dev/shm"},
	} {
		got, err := Classify([]specs.Mount{bind(tc.source, "/m")}, t.TempDir(), owner)
		if err != nil || got[0].Kind != tc.kind || got[0].Origin != tc.origin {
			t.Errorf("%s: got %+v, %v; want %s from %q", tc.source, got, err, tc.kind, tc.origin)
		}
	}

	got, err := Classify([]specs.Mount{
		{Type: "tmpfs", Source: "tmpfs", Destination: "/a", Options: []string{"rw"}},
		{Source: "/srv", Destination: "/b", Options: []string{"rbind", "ro"}},
	}, t.TempDir(), owner)
	if err != nil || got[0].Kind != Virtual || got[0].ReadOnly() || got[1].Kind != Host || !got[1].ReadOnly() {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestResolveStaysInTheRoot(t *testing.T) {
	rootfs := t.TempDir()
	symlink(t, "/run", rootfs+"/var/run")
	symlink(t, "../../../..", rootfs+"/up")
	symlink(t, "loop", rootfs+"/loop")
	for _, root := range []string{rootfs, rootfs + "/"} {
		for path, want := range map[string]string{"/": "/", "/var/run/secrets/": "/run/secrets", "up/etc": "/etc", "/../x": "/x"} {
			if got, err := (List{}).resolve(root, path); got != want || err != nil {
				t.Errorf("resolve(%q, %q) = %q, %v; want %q", root, path, got, err, want)
			}
		}
	}
	if _, err := Classify([]specs.Mount{bind("/srv", "/loop/x")}, rootfs, Owner{}); err == nil {
		t.Error("a loop was resolved")
	}
}

func TestLocateName(t *testing.T) {
	rootfs, data := t.TempDir(), t.TempDir()
	symlink(t, "/run", rootfs+"/var/run")
	symlink(t, "/data/f", rootfs+"/final")
	symlink(t, "/run/shm", rootfs+"/dev/shm")
	symlink(t, "/etc", rootfs+"/data/hidden")
	symlink(t, "../run/app", data+"/app")
	mounts, err := Classify([]specs.Mount{
		{Type: "tmpfs", Source: "tmpfs", Destination: "/dev"},
		bind("/none/shm", "/dev/shm"), bind("/none/app", "/var/run/app"),
		bind("/none/covered", "/data/covered"), bind(data, "/data"), bind("/none/conf", "/data/conf"),
	}, rootfs, Owner{})
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ path, source, within string }{
		{"/var/run/app/ready", "/none/app", "ready"},
		{"/data/conf", "/none/conf", "."},
		{"/data/covered/f", data, "covered/f"},
		{"/data/..data/f", data, "..data/f"},
		{"/database/f", "", "database/f"},
		{"/final", "", "final"},
		// A mount hides the image's symlinks, and brings its own.
		{"/dev/shm/f", "/none/shm", "f"},
		{"/data/hidden/f", data, "hidden/f"},
		{"/data/app/ready", "/none/app", "ready"},
	} {
		m, within, ok, err := mounts.LocateName(rootfs, tc.path)
		if m.Source != tc.source || within != tc.within || ok != (tc.source != "") || err != nil {
			t.Errorf("%s: got %q in %q, %v, %v; want %q in %q", tc.path, within, m.Source, ok, err, tc.within, tc.source)
		}
	}
	// CRIU names files as the kernel does.
	if m, _, _ := mounts.Locate("/dev/shm/f"); m.Source != "/none/shm" {
		t.Errorf("/dev/shm/f is in %q", m.Source)
	}
}
