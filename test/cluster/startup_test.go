package cluster_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// The container becomes warm just before the one try of its startup probe, which a freeze would fail.
func TestFreezeDoesNotFailAStartupProbe(t *testing.T) {
	bothWays(t, int32(0), func(tr *trial) int32 {
		tr.set(kube.WarmProbe)
		kube.SetUp(tr.template, "import threading; warm = False",
			"threading.Timer(5, globals().update, kwargs={'warm': True}).start()", "big = b'x' * (600 << 20)")
		passes := corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}
		tr.main.StartupProbe = &corev1.Probe{ProbeHandler: passes, InitialDelaySeconds: 6, PeriodSeconds: 1, FailureThreshold: 1}
		p := tr.run().Ready()
		if tr.rekindle {
			p.Expect(kube.Settled, "True", "NoFreezeAhead")
		}
		return p.Await("its status", func(*corev1.Pod) error { return nil }).Status.ContainerStatuses[0].RestartCount
	})
}
