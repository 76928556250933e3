package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/install/internal/containerd"
	"github.com/rekindle-dev/rekindle/install/internal/tomledit"
)

// Handlers are the runtime handlers that containerd runs with.
type Handlers struct {
	Default  string                    `json:"defaultRuntimeName"`
	Runtimes map[string]tomledit.Table `json:"runtimes"`
}

// Handlers asks containerd.
func (c *Containerd) Handlers(ctx context.Context) (Handlers, error) {
	config, err := criConfig[struct{ Containerd Handlers }](ctx, c)
	if err != nil {
		return Handlers{}, fmt.Errorf("ask containerd for its handlers: %w", err)
	}
	return config.Containerd, nil
}

func (h Handlers) options(name string) tomledit.Table {
	return tomledit.Get[tomledit.Table](h.Runtimes[name], "options")
}

// Binary returns the runtime of Rekindle's handler, or "" if there is none.
func (h Handlers) Binary() string { return containerd.BinaryOf(h.options(containerd.Handler)) }

// IsDefault reports whether pods that name no RuntimeClass run on Rekindle's handler.
func (h Handlers) IsDefault() bool { return h.Default == containerd.Handler }

// base names the handler that other pods run on. former is the one that was the default before Rekindle's.
func (h Handlers) base(former string) string {
	for _, name := range []string{h.Default, former} {
		if name != containerd.Handler && tomledit.Get[string](h.Runtimes[name], "runtimeType") == containerd.RuncType {
			return name
		}
	}
	return "runc"
}

// SystemdCgroup reports a handler's cgroup driver.
func (h Handlers) SystemdCgroup(name string) bool {
	return containerd.Option[bool](h.options(name), "SystemdCgroup")
}

// Check says why pods would not start on Rekindle's handler.
func (h Handlers) Check(former string) error {
	base := h.base(former)
	switch {
	case !containerd.IsRuntime(h.Binary()):
		return errors.New("containerd runs without Rekindle's handler")
	case h.Runtimes[base] != nil && h.SystemdCgroup(base) != h.SystemdCgroup(containerd.Handler):
		return fmt.Errorf("the handlers %s and %s differ in SystemdCgroup", base, containerd.Handler)
	}
	return nil
}

// Inherits reports whether Rekindle's handler differs from its base in the runtime alone.
func (h Handlers) Inherits(former string) bool {
	// containerd fills in zero values for its built-in handler only.
	settings := func(name string) tomledit.Table {
		options := containerd.WithoutBinary(h.options(name))
		maps.DeleteFunc(options, func(_ string, value any) bool { return value == nil || reflect.ValueOf(value).IsZero() })
		handler := tomledit.Merge(h.Runtimes[name])
		handler["options"] = options
		return handler
	}
	return reflect.DeepEqual(settings(h.base(former)), settings(containerd.Handler))
}

// Users names the pods whose shims call Rekindle's runtime, whichever handler they asked for.
func (c *Containerd) Users(ctx context.Context) (pods []string, err error) {
	sandboxes, err := c.runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return nil, err
	}
	containers, err := c.runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	if err != nil {
		return nil, err
	}
	live := map[string]bool{}
	for _, container := range containers.GetContainers() {
		if container.GetState() != runtimeapi.ContainerState_CONTAINER_EXITED {
			live[container.GetPodSandboxId()] = true
		}
	}
	for _, sandbox := range sandboxes.GetItems() {
		if sandbox.GetState() != runtimeapi.PodSandboxState_SANDBOX_READY && !live[sandbox.GetId()] {
			continue
		}
		uses, err := c.usesRuntime(ctx, sandbox)
		if err != nil {
			return nil, err
		}
		if uses {
			pods = append(pods, sandbox.GetMetadata().GetNamespace()+"/"+sandbox.GetMetadata().GetName())
		}
	}
	slices.Sort(pods)
	return pods, nil
}

func (c *Containerd) usesRuntime(ctx context.Context, sandbox *runtimeapi.PodSandbox) (bool, error) {
	if sandbox.GetRuntimeHandler() == containerd.Handler {
		return true, nil
	}
	request := &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandbox.GetId(), Verbose: true}
	response, err := c.runtime.PodSandboxStatus(ctx, request)
	if err != nil && status.Code(err) != codes.NotFound {
		return false, err
	}
	var info struct {
		RuntimeOptions struct {
			Binary string `json:"binary_name"`
		}
	}
	_ = json.Unmarshal([]byte(response.GetInfo()["info"]), &info) // a sandbox that is gone, or of another kind, has none
	return containerd.IsRuntime(info.RuntimeOptions.Binary), nil
}
