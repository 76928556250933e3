package node

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/internal/image"
	"github.com/rekindle-dev/rekindle/test/internal/service"
)

const (
	// Containerd is the container runtime's service.
	Containerd service.Name = "containerd"
	// Endpoint is where containerd serves CRI.
	Endpoint = "unix:///run/containerd/containerd.sock"
	// Handler is the name of Rekindle's runtime handler and RuntimeClass.
	Handler = "rekindle"
)

const containerdConfig = `version = %[1]d
# Both would use what the host has in /opt.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.image-verifier.v1.bindir"]
bin_dir = "/etc/containerd/verifiers"

[plugins."io.containerd.nri.v1.nri"]
plugin_path = "/etc/nri/plugins"

[plugins.%[2]q]
# Lowering a score takes CAP_SYS_RESOURCE, which root may lack.
restrict_oom_score_adj = %[3]t
# Loading a profile would change the host's kernel.
disable_apparmor = %[3]t
%[4]s

[plugins.%[2]q.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
pod_annotations = ["org.criu.*"] # the worst case, in which a pod can name a CRIU configuration
options.SystemdCgroup = %[5]t
`

// containerdFile is in the config version that the node's containerd writes.
func (c Config) containerdFile() string {
	version := 4
	plugin := "io.containerd.cri.v1.runtime"
	places := fmt.Sprintf(`cni.bin_dirs = [%q]

[plugins.'io.containerd.cri.v1.images']
registry.config_path = '/etc/containerd/certs.d'
pinned_images.sandbox = %q`, c.CNIPlugins, image.Pause)
	if c.ContainerdLine == "1.7" {
		version = 2
		plugin = "io.containerd.grpc.v1.cri"
		places = fmt.Sprintf("cni.bin_dir = %q\nsandbox_image = %q\nenable_cdi = true", c.CNIPlugins, image.Pause)
	} else if c.ContainerdLine != "" {
		version = 3
	}
	sharesKernel := !c.Systemd
	return fmt.Sprintf(containerdConfig, version, plugin, sharesKernel, places, c.Systemd)
}

// StartContainerd returns once pods can be run, and a running rekindled has reconnected.
func StartContainerd(ctx context.Context) error { return startAndConnect(ctx, Containerd) }

// Dial returns a connection to containerd, which is made on first use.
func Dial(options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient(Endpoint, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
}

func criReady(ctx context.Context) error {
	conn, err := Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	response, err := runtimeapi.NewRuntimeServiceClient(conn).Status(ctx, &runtimeapi.StatusRequest{})
	if err != nil {
		return err
	}
	for _, condition := range response.GetStatus().GetConditions() {
		required := condition.Type == runtimeapi.RuntimeReady || condition.Type == runtimeapi.NetworkReady
		if required && !condition.Status {
			return fmt.Errorf("%s: %s", condition.Reason, condition.Message)
		}
	}
	return nil
}
