package gpus

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	plugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// ServePlugin offers the vendor's devices through a device plugin, and asks for one in the template.
func (v Vendor) ServePlugin(t *testing.T, space *kube.Space, template *corev1.PodTemplateSpec) {
	t.Helper()
	endpoint := space.Name + ".sock"
	serve(t, space, filepath.Join(plugin.DevicePluginPath, endpoint), func(server *grpc.Server) {
		plugin.RegisterDevicePluginServer(server, devicePlugin{Vendor: v})
	})
	kubelet, err := grpc.NewClient("unix://"+plugin.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	assert.Must(t, err)
	defer kubelet.Close()
	request := &plugin.RegisterRequest{Version: plugin.Version, Endpoint: endpoint, ResourceName: v.Kind}
	_, err = plugin.NewRegistrationClient(kubelet).Register(t.Context(), request)
	assert.Must(t, err)
	template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceName(v.Kind): resource.MustParse("1")}
}

// serve runs a plugin of kubelet's until the test's pods have gone.
func serve(t *testing.T, space *kube.Space, socket string, register func(*grpc.Server)) {
	listener, err := net.Listen("unix", socket)
	assert.Must(t, err)
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	t.Cleanup(func() {
		if out, err := exec.Command("kubectl", "delete", "pods", "--all", "-n", space.Name).CombinedOutput(); err != nil {
			t.Errorf("delete the pods: %v: %s", err, out)
		}
		server.Stop()
	})
}

type devicePlugin struct {
	plugin.UnimplementedDevicePluginServer
	Vendor
}

func (devicePlugin) GetDevicePluginOptions(context.Context, *plugin.Empty) (*plugin.DevicePluginOptions, error) {
	return &plugin.DevicePluginOptions{}, nil
}

func (devicePlugin) ListAndWatch(_ *plugin.Empty, stream plugin.DevicePlugin_ListAndWatchServer) error {
	var list plugin.ListAndWatchResponse
	for number := range minors {
		list.Devices = append(list.Devices, &plugin.Device{ID: strconv.Itoa(number), Health: plugin.Healthy})
	}
	if err := stream.Send(&list); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (p devicePlugin) Allocate(_ context.Context, request *plugin.AllocateRequest) (*plugin.AllocateResponse, error) {
	var response plugin.AllocateResponse
	for _, container := range request.GetContainerRequests() {
		var given plugin.ContainerAllocateResponse
		for _, id := range container.GetDevicesIds() {
			given.CdiDevices = append(given.CdiDevices, &plugin.CDIDevice{Name: fmt.Sprint(p.Kind, "=", id)})
		}
		response.ContainerResponses = append(response.ContainerResponses, &given)
	}
	return &response, nil
}
