package node_test

import (
	"net"
	"path/filepath"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestWhatCannotComeBackIsRefusedByName(t *testing.T) {
	t.Parallel()
	hostDir := t.TempDir()
	statsd, err := net.ListenPacket("unixgram", filepath.Join(hostDir, "statsd"))
	assert.Must(t, err)
	defer statsd.Close()
	admin := func(w *workload) {
		w.security().Capabilities = &runtimeapi.Capability{AddCapabilities: []string{"SYS_ADMIN", "NET_ADMIN"}}
	}
	for _, c := range []struct {
		name, setup, says string
		change            func(*workload)
	}{
		{
			"file open for writing on a persistent volume",
			"db = open('/data/db', 'w')",
			`"/data/db" is open for writing on a persistent volume`,
			nil,
		},
		{
			"deleted file on a persistent volume",
			"db = open(write('/data/db', '')); os.remove('/data/db')",
			`"/data/db" is open but was deleted`,
			nil,
		},
		{"device", "gpu = open('/dev/gpu', 'rb')", `"/dev/gpu" is a device`, func(w *workload) {
			w.container.Devices = []*runtimeapi.Device{{HostPath: "/dev/loop-control", ContainerPath: "/dev/gpu", Permissions: "r"}}
		}},
		{
			"POSIX message queue",
			"assert libc.mq_open(b'/jobs', os.O_CREAT | os.O_RDWR, 0o600, None) >= 0",
			`"/jobs" is a POSIX message queue`,
			nil,
		},
		{
			"multicast group",
			`
s = socket.socket(type=socket.SOCK_DGRAM)
s.setsockopt(0, socket.IP_ADD_MEMBERSHIP, socket.inet_aton('239.1.2.3') + socket.inet_aton('127.0.0.1'))`,
			"multicast group 239.1.2.3",
			nil,
		},
		{"other socket protocols", "s = socket.socket(proto=262)", "protocol MPTCP", nil},
		{
			"foreign address",
			"s = socket.socket(); s.setsockopt(0, 15, 1); s.bind(('192.0.2.1', 7000)); s.listen()",
			"bound to 192.0.2.1:7000",
			nil,
		},
		{"kernel objects", "assert libc.fanotify_init(0, 0) >= 0", "fanotify", admin},
		{
			"nested namespace",
			"child = subprocess.Popen(['sleep', '9999'], preexec_fn=lambda: os.unshare(os.CLONE_NEWNS))",
			"mnt namespace of its own",
			admin,
		},
		{
			"daemon in a shared PID namespace",
			"os.system('sleep 9999 &')",
			"left the container's process tree",
			func(w *workload) { w.pod.SharePID = true },
		},
		{
			"datagram socket of the node",
			"s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); s.connect('/host/statsd')",
			"Unix datagram socket outside the pod",
			func(w *workload) {
				w.container.Mounts = []*runtimeapi.Mount{{HostPath: hostDir, ContainerPath: "/host"}}
			},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorkload(t, warmProbe, httpLifecycle, "ignoreVolumes: [/data]").mount("csi", "/data", nil).setup(preamble, c.setup)
			if c.change != nil {
				c.change(w)
			}
			r := w.start()
			r.expect(observe.Capture, "Unsupported", c.says)
			r.awaitEvents("checkpointing", "failed")
			assert.Equal(t, "snapshots", len(w.snapshots()), 0)
		})
	}
}

func TestReadOnlyControlVolumeIsRefused(t *testing.T) {
	t.Parallel()
	r := newWorkload(t, warmProbe, httpLifecycle).mount("configmap", "/snapshot-control", nil).start()
	r.expect(observe.Capture, "Unsupported", "/snapshot-control cannot be written to")
	r.awaitEvents("failed")
}
