package node_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/nftables"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestWhatCountsAsAConnection(t *testing.T) {
	t.Parallel()
	upstream := echoServer(t)
	// The pods' bridge is the environment's own, and has the first address of their subnet.
	const gateway6 = `next(socket.inet_ntop(socket.AF_INET6, bytes.fromhex(l[:16] + '1'.zfill(16)))
    for l in open('/proc/net/if_inet6') if l[:2] == 'fd')`
	for _, c := range []struct{ name, setup, says string }{
		{"closed again", fmt.Sprintf("socket.create_connection((%q, %d)).close()", upstream.IP, upstream.Port), upstream.String()},
		{"refused, by IPv6", fmt.Sprintf("socket.socket(socket.AF_INET6).connect_ex((%s, %d))", gateway6, upstream.Port),
			fmt.Sprint("::1]:", upstream.Port)},
		{"a look-up", fmt.Sprintf("socket.socket(type=socket.SOCK_DGRAM).sendto(b'?', (%q, 53))", upstream.IP),
			upstream.IP.String() + ":53 (DNS)"},
		{"not asking for its own address", fmt.Sprintf("socket.socket(type=socket.SOCK_DGRAM).connect((%q, 53))", upstream.IP), ""},
		{"not talking to itself", "own = socket.create_server(('', 81)); socket.create_connection(('localhost', 81)).close()", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newWorkload(t, warmProbe).setup(c.setup).start()
			if c.says == "" {
				r.expect(observe.Capture, "Captured")
			} else {
				r.expect(observe.Capture, "OpenedConnections", c.says, "allow: [Connections]")
			}
			r.awaitNoTables()
		})
	}
	t.Run("on the node's network", func(t *testing.T) {
		w := newWorkload(t, "checkpointReadinessProbe: {file: {path: /app/puppet.py}}").setup("signal.pause()")
		w.pod.HostNetwork = true
		r := w.start()
		r.expect(observe.Capture, "OpenedConnections", "the node's network", "allow: [Connections]")
		r.awaitNoTables()
	})
}

func TestConnectionsToASidecar(t *testing.T) {
	t.Parallel()
	const listen = "s = socket.socket(socket.AF_UNIX); s.bind("
	for _, c := range []struct{ name, main, sidecar, reason, says string }{
		{"to it", "socket.create_connection(('localhost', 8081)).close()", "None",
			"OpenedConnections", "127.0.0.1:8081 in another container"},
		{"to its Unix socket", "None", listen + "'/shared/s'); s.listen()", "OpenedConnections", `"/shared/s"`},
		{"to its abstract socket", "None", listen + "'\\0s'); s.listen()", "OpenedConnections", `"@s"`},
		{"none to a socket out of reach", "None", listen + "'/tmp/s'); s.listen()", "Captured", ""},
		{"from it", "None", "socket.create_connection(('localhost', 8080)).close()", "InService", "a local process on port 8080"},
	} {
		t.Run(c.name, func(t *testing.T) {
			main := newWorkload(t, warmProbe).setup("warm = False").mount("empty-dir", "/shared", nil).create()
			sidecar := *main
			sidecar.server = observe.ServerOn(main.Pod.IP, 8081)
			var err error
			sidecar.Container, err = main.Pod.Run(t.Context(), &runtimeapi.ContainerConfig{
				Metadata: &runtimeapi.ContainerMetadata{Name: "sidecar"},
				Command:  observe.Puppet("port = 8081"),
				Mounts:   main.config.Mounts,
			})
			assert.Must(t, err)
			assert.Must(t, main.Start(t.Context()))
			main.token()
			sidecar.run(c.sidecar)
			main.run(c.main + "; warm = True")
			main.expect(observe.Capture, c.reason, c.says)
		})
	}
}

// awaitNoTables waits until Rekindle has no nftables table in the replica's network.
func (r *replica) awaitNoTables() {
	r.t.Helper()
	pid, err := r.PID(r.t.Context())
	assert.Must(r.t, err)
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	assert.Must(r.t, err)
	defer namespace.Close()
	conn, err := nftables.New(nftables.WithNetNSFd(int(namespace.Fd())))
	assert.Must(r.t, err)
	eventually(r.t, "the pod's tables to go", func() error {
		tables, err := conn.ListTables()
		for _, table := range tables {
			if strings.HasPrefix(table.Name, "rekindle") {
				return fmt.Errorf("%s is still there", table.Name)
			}
		}
		return err
	})
}

// awaitHeldClient waits until the kernel has queued a connection to the replica.
func (r *replica) awaitHeldClient() {
	r.t.Helper()
	pid, err := r.PID(r.t.Context())
	assert.Must(r.t, err)
	eventually(r.t, "a client to be held", func() error {
		queues, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/netfilter/nfnetlink_queue", pid))
		var number, reader, queued int
		_, _ = fmt.Sscan(string(queues), &number, &reader, &queued)
		if queued == 0 {
			return errors.Join(errors.New("none is"), err)
		}
		return nil
	})
}

func TestHeldClientsOutliveTheDaemon(t *testing.T) {
	stops := map[string]func(testenv.Service, context.Context) error{"kill": testenv.Service.Kill, "stop": testenv.Service.Stop}
	for how, stop := range stops {
		t.Run(how, func(t *testing.T) {
			r := newWorkload(t, warmProbe, httpLifecycle).
				setup("on_hook = lambda event: 503 if event == 'checkpointing' else 200").start()
			r.expect(observe.Capturing, "")
			answered := make(chan error, 1)
			go func() {
				_, err := observe.Ask[string](t.Context(), r.server, http.MethodGet, "/", "")
				answered <- err
			}()
			r.awaitHeldClient()
			t.Cleanup(func() { assert.Must(t, testenv.Rekindled.Start(context.Background())) })
			assert.Must(t, stop(testenv.Rekindled, t.Context()))
			assert.Must(t, <-answered)
			r.token()

			assert.Must(t, testenv.Rekindled.Start(t.Context()))
			r.awaitEvents("checkpointing", "failed")
			r.awaitNoTables()
		})
	}
}

func TestDoctorTriesNetfilter(t *testing.T) {
	// Without that capability the kernel refuses nftables, as one that lacks it does.
	output, _ := exec.CommandContext(t.Context(), "setpriv", "--bounding-set=-net_admin", "rekindle", "doctor").Output()
	contains(t, string(output), "refused the nftables rules", "CONFIG_NF_TABLES")
	expectDiagnosis(t, "", "hold its first clients")
}
