package gpus

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	dra "k8s.io/kubelet/pkg/apis/dra/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// resources take the driver's name and the node's.
const resources = `
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: %[1]s}
spec:
  driver: %[1]s
  nodeName: %[2]s
  pool: {name: gpus, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: %[1]s}
spec:
  selectors: [{cel: {expression: 'device.driver == "%[1]s"'}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec:
  spec:
    devices:
      requests: [{name: gpu, exactly: {deviceClassName: %[1]s}}]
`

// ServeDRA offers the vendor's devices through a DRA driver, and claims one in the template.
func (v Vendor) ServeDRA(t *testing.T, space *kube.Space, template *corev1.PodTemplateSpec) {
	t.Helper()
	d := &draDriver{Vendor: v, space: space, name: space.Name + ".rekindle.test"}
	space.Apply(fmt.Sprintf(resources, d.name, testenv.NodeName))
	serve(t, space, filepath.Join("/var/lib/kubelet/plugins_registry", d.name+".sock"), func(server *grpc.Server) {
		registration.RegisterRegistrationServer(server, d)
		dra.RegisterDRAPluginServer(server, d)
	})
	template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
	template.Spec.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "gpu"}}
	space.Eventually("kubelet to register the driver", func() error {
		if !d.registered.Load() {
			return errors.New("it has not")
		}
		return nil
	})
}

type draDriver struct {
	registration.UnimplementedRegistrationServer
	dra.UnimplementedDRAPluginServer
	Vendor
	space      *kube.Space
	name       string
	registered atomic.Bool
}

func (d *draDriver) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	versions := []string{dra.DRAPluginService}
	return &registration.PluginInfo{Type: registration.DRAPlugin, Name: d.name, SupportedVersions: versions}, nil
}

func (d *draDriver) NotifyRegistrationStatus(
	_ context.Context, status *registration.RegistrationStatus,
) (*registration.RegistrationStatusResponse, error) {
	d.registered.Store(status.GetPluginRegistered())
	return &registration.RegistrationStatusResponse{}, nil
}

func (d *draDriver) NodePrepareResources(
	ctx context.Context, request *dra.NodePrepareResourcesRequest,
) (*dra.NodePrepareResourcesResponse, error) {
	prepared := map[string]*dra.NodePrepareResourceResponse{}
	for _, ref := range request.GetClaims() {
		claim, err := d.space.Client.ResourceV1().ResourceClaims(ref.GetNamespace()).Get(ctx, ref.GetName(), metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		given := claim.Status.Allocation.Devices.Results[0]
		prepared[ref.GetUid()] = &dra.NodePrepareResourceResponse{Devices: []*dra.Device{{
			PoolName: given.Pool, DeviceName: given.Device,
			CdiDeviceIds: []string{d.Kind + "=" + strings.TrimPrefix(given.Device, "gpu-")},
		}}}
	}
	return &dra.NodePrepareResourcesResponse{Claims: prepared}, nil
}

func (*draDriver) NodeUnprepareResources(
	_ context.Context, request *dra.NodeUnprepareResourcesRequest,
) (*dra.NodeUnprepareResourcesResponse, error) {
	released := map[string]*dra.NodeUnprepareResourceResponse{}
	for _, ref := range request.GetClaims() {
		released[ref.GetUid()] = &dra.NodeUnprepareResourceResponse{}
	}
	return &dra.NodeUnprepareResourcesResponse{Claims: released}, nil
}
