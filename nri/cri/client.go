// Package cri asks containerd what NRI does not tell.
package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpcstatus "google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Client is a client of the Container Runtime Interface. Its calls wait while containerd is down.
type Client struct {
	conn    *grpc.ClientConn
	runtime runtimeapi.RuntimeServiceClient
}

// Dial returns a client that connects when it is first used.
func Dial(socket string) (Client, error) {
	conn, err := grpc.NewClient("unix://"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(64<<20)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second},
			MinConnectTimeout: 10 * time.Second,
		}))
	return Client{conn, runtimeapi.NewRuntimeServiceClient(conn)}, err
}

// Close closes the connection.
func (c Client) Close() { _ = c.conn.Close() }

// Container is a container as CRI shows it.
type Container struct {
	*runtimeapi.ContainerStatus `json:"-"`

	PID  int        `json:"pid"`
	Spec specs.Spec `json:"runtimeSpec"`
}

// Running is false of a zero Container.
func (s Container) Running() bool {
	return s.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING
}

// Exited is false of a zero Container.
func (s Container) Exited() bool {
	return s.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED
}

// Started is when the container began to run.
func (s Container) Started() time.Time { return time.Unix(0, s.GetStartedAt()) }

// Limits are those of the moment, which a resize changes.
func (s Container) Limits() fingerprint.Limits {
	now := s.GetResources().GetLinux()
	return fingerprint.LimitsOf(&specs.LinuxResources{
		Memory: &specs.LinuxMemory{Limit: new(now.GetMemoryLimitInBytes())},
		CPU:    &specs.LinuxCPU{Quota: new(now.GetCpuQuota()), Period: new(uint64(now.GetCpuPeriod()))},
	})
}

// OOMKilled reports whether the container ran out of memory.
func (s Container) OOMKilled() bool { return s.GetReason() == "OOMKilled" }

// NotFound reports whether err says that containerd has no such container.
func NotFound(err error) bool { return grpcstatus.Code(err) == codes.NotFound }

// Container returns a container without its PID and its spec.
func (c Client) Container(ctx context.Context, id string) (Container, error) {
	response, err := c.runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id})
	return Container{ContainerStatus: response.GetStatus()}, err
}

// Inspect is Container with the PID and the spec.
func (c Client) Inspect(ctx context.Context, id string) (Container, error) {
	response, err := c.runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id, Verbose: true})
	if err != nil {
		return Container{}, err
	}
	container := Container{ContainerStatus: response.GetStatus(), Spec: specs.Spec{Process: &specs.Process{}}}
	err = json.Unmarshal([]byte(response.GetInfo()["info"]), &container)
	return container, err
}

// Image relies on containerd's image ID, which is the digest of the image's config.
func (c Client) Image(ctx context.Context, id string) (snapshot.Image, error) {
	listed, err := c.runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{Id: id}})
	if err != nil {
		return snapshot.Image{}, err
	}
	if len(listed.GetContainers()) != 1 {
		return snapshot.Image{}, fmt.Errorf("CRI does not list container %s", id)
	}
	container := listed.GetContainers()[0]
	return snapshot.Image{
		Name:         cmp.Or(container.GetImage().GetUserSpecifiedImage(), container.GetImage().GetImage()),
		ConfigDigest: cmp.Or(container.GetImageId(), container.GetImageRef()),
	}, nil
}

// PodIPs returns a sandbox's addresses, the primary first.
func (c Client) PodIPs(ctx context.Context, sandboxID string) ([]netip.Addr, error) {
	response, err := c.runtime.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandboxID})
	network := response.GetStatus().GetNetwork()
	texts := []string{network.GetIp()}
	for _, additional := range network.GetAdditionalIps() {
		texts = append(texts, additional.GetIp())
	}
	return ParseIPs(texts), err
}

// ParseIPs leaves out what is no address.
func ParseIPs(texts []string) (ips []netip.Addr) {
	for _, text := range texts {
		if ip, err := netip.ParseAddr(text); err == nil {
			ips = append(ips, ip)
		}
	}
	return ips
}

// DefaultHandler describes the handler of the pods that name no RuntimeClass.
type DefaultHandler struct {
	IsOurs bool
	// IsSandbox is set if it is not of runc's type, as gVisor's and Kata's are not.
	IsSandbox bool
}

// DefaultHandler asks for containerd's config.
func (c Client) DefaultHandler(ctx context.Context) (DefaultHandler, error) {
	response, err := c.runtime.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if err != nil {
		return DefaultHandler{}, err
	}
	var config struct {
		Containerd struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ RuntimeType string }
		}
	}
	err = json.Unmarshal([]byte(response.GetInfo()["config"]), &config)
	name := config.Containerd.DefaultRuntimeName
	return DefaultHandler{
		IsOurs: name == "rekindle", IsSandbox: config.Containerd.Runtimes[name].RuntimeType != "io.containerd.runc.v2",
	}, err
}

// Sandboxes lists a pod's sandboxes, also those that have stopped.
func (c Client) Sandboxes(ctx context.Context, podUID string) ([]*runtimeapi.PodSandbox, error) {
	filter := &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{"io.kubernetes.pod.uid": podUID}}
	listed, err := c.runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: filter})
	return listed.GetItems(), err
}

// OptedIn reports whether a pod had Rekindle's annotations when one of its sandboxes was made.
func (c Client) OptedIn(ctx context.Context, podUID string) (bool, error) {
	sandboxes, err := c.Sandboxes(ctx, podUID)
	if err != nil {
		return false, err
	}
	if len(sandboxes) == 0 {
		return false, fmt.Errorf("CRI does not list pod %s", podUID)
	}
	optedIn := func(sandbox *runtimeapi.PodSandbox) bool { return settings.OptedIn(sandbox.GetAnnotations()) }
	return slices.ContainsFunc(sandboxes, optedIn), nil
}

// Kill ends a container without a stop signal.
func (c Client) Kill(ctx context.Context, id string) error {
	_, err := c.runtime.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: id})
	return err
}

// Exec serves the hooks of a container that rekindle-runtime has not seen.
func (c Client) Exec(ctx context.Context, id string, argv []string) error {
	_, err := c.Output(ctx, id, argv)
	return err
}

// Output runs a command as kubelet runs a probe's, and returns what it has printed.
func (c Client) Output(ctx context.Context, id string, argv []string) ([]byte, error) {
	deadline, _ := ctx.Deadline() // every try of a hook has one
	timeout := max(int64(math.Ceil(time.Until(deadline).Seconds())), 1)
	response, err := c.runtime.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: id, Cmd: argv, Timeout: timeout})
	switch {
	case err != nil:
		// The error's text may repeat the command.
		return nil, fmt.Errorf("containerd could not run the command: %s", grpcstatus.Code(err))
	case response.GetExitCode() != 0:
		return nil, fmt.Errorf("exit status %d", response.GetExitCode())
	}
	return response.GetStdout(), nil
}
