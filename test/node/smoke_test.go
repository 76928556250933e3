package node_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

func TestSmoke(t *testing.T) {
	ctx := t.Context()
	client, err := cri.Connect()
	assert.Must(t, err)
	defer client.Close()
	pod, err := client.RunPod(ctx, cri.PodConfig{Name: "smoke", RuntimeHandler: testenv.RuntimeHandler})
	assert.Must(t, err)
	defer func() { assert.Must(t, pod.Remove(ctx)) }()
	container, err := pod.Run(ctx, &runtimeapi.ContainerConfig{
		Command: []string{"python3", "-uc", `
import signal, sklearn, socket
s = socket.create_server(('', 8080))
print('listening')
signal.pause()`},
		Linux: &runtimeapi.LinuxContainerConfig{SecurityContext: &runtimeapi.LinuxContainerSecurityContext{
			Seccomp: &runtimeapi.SecurityProfile{ProfileType: runtimeapi.SecurityProfile_RuntimeDefault},
		}},
	})
	assert.Must(t, err)
	assert.Must(t, wait.For(ctx, time.Minute, "the server", func(context.Context) error {
		if log, err := container.Log(); err != nil || !strings.Contains(log, "listening\n") {
			return fmt.Errorf("its log is %q (%w)", log, err)
		}
		return nil
	}))
	pid, err := container.PID(ctx)
	assert.Must(t, err)

	for _, service := range []testenv.Service{testenv.Rekindled, testenv.Containerd} {
		assert.Must(t, service.Kill(ctx))
		assert.Must(t, service.Start(ctx))
	}

	conn, err := net.DialTimeout("tcp", net.JoinHostPort(pod.IP, "8080"), 10*time.Second)
	assert.Must(t, err)
	conn.Close()
	if after, err := container.PID(ctx); err != nil || after != pid {
		t.Errorf("PID after the restarts = %d, %v; want %d", after, err, pid)
	}
	if hostname, err := container.Output(ctx, "hostname"); err != nil || hostname != "smoke\n" {
		t.Errorf("hostname = %q, %v; want the pod's name", hostname, err)
	}
}
