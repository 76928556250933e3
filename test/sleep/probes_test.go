package sleep_test

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

func command(args ...string) corev1.ProbeHandler {
	return corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: args}}
}

func TestProbesNeitherCountNorWakeIt(t *testing.T) {
	t.Parallel()
	agent := []corev1.HTTPHeader{{Name: "User-Agent", Value: "mine"}}
	plain := &corev1.HTTPGetAction{Port: intstr.FromString("http"), Path: "ready?full=a%20b", HTTPHeaders: agent}
	secure := &corev1.HTTPGetAction{Port: intstr.FromInt32(8443), Scheme: corev1.URISchemeHTTPS}
	for name, pair := range map[string][2]corev1.ProbeHandler{
		"HTTP and HTTPS": {{HTTPGet: plain}, {HTTPGet: secure}},
		"TCP and gRPC": {
			{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}},
			{GRPC: &corev1.GRPCAction{Port: 9000, Service: new("web")}},
		},
		"exec": {command("echo", "well"), command("bash", "-c", "echo 'GET / HTTP/1.0\n' >/dev/tcp/127.0.0.1/8080")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t)
			tr.main.Command = []string{"probed"}
			tr.main.ReadinessProbe.ProbeHandler = pair[0]
			tr.main.LivenessProbe = &corev1.Probe{
				ProbeHandler: pair[1], InitialDelaySeconds: 2, PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 1,
			}
			p := tr.run()
			slept := cycle(t, p, func() {
				probeRounds(t, p, 4)
				if pair[0].Exec != nil {
					assert.Equal(t, "a probe's output", tr.Kubectl("exec", p.Name, "--", "echo", "well"), "well\n")
				}
				if all := entries(t, p); len(all) > 1 {
					t.Errorf("it has woken: %+v", all)
				}
				mustGet(t, string(p.Server(8080)))
			})
			assert.Equal(t, "the cause", slept.Cause, "a connection to port 8080")
			neverRestarted(t, p.Ready())
		})
	}
}

// The test runs as root on the node, as kubelet does.
func TestAClientCannotPassForKubelet(t *testing.T) {
	t.Parallel()
	p := newTrial(t).run()
	want := fmt.Sprintf("%q", p.Token())
	probe := func() {
		page, err := get("http://"+string(p.Server(8080))+"/", http.Header{"User-Agent": {"kube-probe/1.34"}})
		assert.Must(t, err)
		assert.Equal(t, "the answer", page, want)
	}
	cycle(t, p, probe)
	before := len(entries(t, p))
	for range 6 {
		probe()
		probeRounds(t, p, 1)
	}
	// A slow machine may leave one gap of 2 seconds.
	if now := entries(t, p)[before:]; len(now) > 2 {
		t.Errorf("it has slept between the requests: %+v", now)
	}
}

func TestOnlyAHealthyPodSleeps(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, "warm = False")
	failing := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080), Path: "/warm"}}
	tr.main.LivenessProbe = &corev1.Probe{ProbeHandler: failing, PeriodSeconds: 1, FailureThreshold: 1000}
	p := awake(tr.run(), "NotHealthy", "status 503")
	assert.Equal(t, "sleeps", len(entries(t, p)), 0)
	kube.Eval[struct{}](p, "warm = True")
	p.Asleep()
}
