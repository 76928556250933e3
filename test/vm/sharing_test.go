package vm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

func TestChartTurnsSharingOn(t *testing.T) {
	bareCluster(t)
	assert.Must(t, testenv.Registry.Start(t.Context()))
	password, err := os.ReadFile(filepath.Join(testenv.RegistryDir, testenv.RegistryUser))
	assert.Must(t, err)
	ca, err := os.ReadFile(filepath.Join(testenv.RegistryDir, "ca.crt"))
	assert.Must(t, err)
	s := newSpace(t)
	system := kube.NewSpace(t)
	system.Kubectl("create", "secret", "docker-registry", "account",
		"--docker-server="+testenv.RegistryAddress, "--docker-username="+testenv.RegistryUser, "--docker-password="+string(password))
	installChart(t, system, testenv.Version, "registry.repository="+testenv.RegistryRepository,
		"registry.credentialsSecret=account", "registry.ca="+string(ca))

	// A start waits for a download as long as its source took to become warm.
	slow := template("checkpointReadinessProbe: {httpGet: {path: /warm, port: http}, initialDelaySeconds: 20, timeoutSeconds: 10}")
	source := s.Run(slow)
	source.Captured().AwaitEvents("NoSnapshot", "WaitingForCheckpointReadiness", "Captured", "Pushed")
	token := source.Token()
	s.Kubectl("delete", "pod", source.Name)
	inGuest(t, "rekindle rm $(ls /var/lib/rekindle/snapshots/%s)", s.Name)
	clone := s.Run(slow).Restored().Ready()
	assert.Equal(t, "the fetched clone's token", clone.Token(), token)
	s.Kubectl("delete", "pod", clone.Name)

	assert.Must(t, command.Run(command.New(t.Context(), "rekindle", "keys", "rotate", "-n", system.Name)))
	// Kubelet renews a pod's Secrets when the pod changes, and otherwise a minute or two later.
	system.Kubectl("annotate", "pods", "-l", "app.kubernetes.io/component=node", "touched=true")
	system.Eventually("the new key to reach the guest", func() error {
		if keys := inGuest(t, "grep -c '^[^#]' /etc/rekindle/registry/keys"); keys != "2" {
			return fmt.Errorf("it has %s", keys)
		}
		return nil
	})
	system.ChartPods("node", 1)
	uninstallChart(t, system)
}
