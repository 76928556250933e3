package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/service"
)

const kubelet service.Name = "kubelet"

// volumePluginDir is made at start, and by default in the host's /usr.
const volumePluginDir = "/var/lib/kubelet/volume-plugins"

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: ` + node.Endpoint + `
volumePluginDir: ` + volumePluginDir + `
tlsCertFile: %q
tlsPrivateKeyFile: %q
authentication:
  x509: {clientCAFile: %q}

# Keep to the environment, and take the host as it is.
cgroupDriver: cgroupfs
cgroupRoot: %q
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0

# The disk is shared, so how full it is says nothing about this node.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100

# Keep tests quick.
kubeAPIQPS: 500
kubeAPIBurst: 1000
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 1s}
`

func defineKubelet(ctx context.Context, n node.Number) error {
	const path = configDir + "/kubelet.yaml"
	m, _ := machine.Current()
	content := fmt.Sprintf(kubeletConfig, servingCredential.cert(), servingCredential.key(), caCredential.cert(), m.Cgroup())
	if err := errors.Join(node.WriteConfig(path, content), writeKubeconfig(KubeletKubeconfig, kubeletCredential(n))); err != nil {
		return err
	}
	return kubelet.Define(ctx, "--config="+path, "--kubeconfig="+KubeletKubeconfig, "--node-ip="+n.IP())
}
