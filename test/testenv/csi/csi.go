// Package csi is a CSI driver for inline volumes, in the manner of Secrets Store and cert-manager.
package csi

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

const registryDir = "/var/lib/kubelet/plugins_registry"

// Serve runs a driver until the test ends, and returns its name. Each volume has one file, "value",
// with what content returns for the pod of that name.
func Serve(t *testing.T, space *kube.Space, content func(pod string) string) string {
	t.Helper()
	d := &driver{name: space.Name + ".rekindle.test", content: content}
	declared := &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: d.name},
		Spec: storagev1.CSIDriverSpec{
			AttachRequired: new(false), PodInfoOnMount: new(true),
			VolumeLifecycleModes: []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecycleEphemeral},
		},
	}
	if err := space.Objects.Create(t.Context(), declared); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", filepath.Join(registryDir, space.Name+".sock"))
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, d)
	spec.RegisterNodeServer(server, d)
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	t.Cleanup(func() {
		// Kubelet needs the driver to take the volumes down.
		if out, err := exec.Command("kubectl", "delete", "pods", "--all", "-n", space.Name).CombinedOutput(); err != nil {
			t.Errorf("delete the pods: %v: %s", err, out)
		}
		server.Stop()
		if err := space.Objects.Delete(context.Background(), declared); err != nil {
			t.Error(err)
		}
	})
	space.Eventually("kubelet to register the driver", func() error { return d.checkRegistered(t.Context(), space) })
	return d.name
}

type driver struct {
	registration.UnimplementedRegistrationServer
	spec.UnimplementedNodeServer
	name    string
	content func(pod string) string
}

func (d *driver) checkRegistered(ctx context.Context, space *kube.Space) error {
	node, err := space.Client.StorageV1().CSINodes().Get(ctx, testenv.NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, registered := range node.Spec.Drivers {
		if registered.Name == d.name {
			return nil
		}
	}
	return os.ErrNotExist
}

func (d *driver) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: d.name, SupportedVersions: []string{"1.0.0"}}, nil
}

func (*driver) NotifyRegistrationStatus(context.Context,
	*registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

func (*driver) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: testenv.NodeName}, nil
}

func (*driver) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	return &spec.NodeGetCapabilitiesResponse{}, nil
}

func (d *driver) NodePublishVolume(_ context.Context, r *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	if err := os.MkdirAll(r.GetTargetPath(), 0o755); err != nil {
		return nil, err
	}
	content := d.content(r.GetVolumeContext()["csi.storage.k8s.io/pod.name"])
	return &spec.NodePublishVolumeResponse{}, os.WriteFile(filepath.Join(r.GetTargetPath(), "value"), []byte(content), 0o644)
}

func (*driver) NodeUnpublishVolume(_ context.Context,
	r *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	return &spec.NodeUnpublishVolumeResponse{}, os.RemoveAll(r.GetTargetPath())
}
