package cri

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// A Container is one that has been created in a Pod.
type Container struct {
	ID  string
	Pod *Pod

	runtime runtimeapi.RuntimeServiceClient
	logPath string
}

// Create creates a container, by default named "main" and from the workloads
// image. It leaves config as it is, so that replicas can share one.
func (p *Pod) Create(ctx context.Context, config *runtimeapi.ContainerConfig) (*Container, error) {
	config = p.withDefaults(config)
	logPath := filepath.Join(p.sandbox.LogDirectory, config.LogPath)
	if err := os.MkdirAll(filepath.Dir(logPath), 0o755); err != nil {
		return nil, err
	}
	request := &runtimeapi.CreateContainerRequest{PodSandboxId: p.ID, Config: config, SandboxConfig: p.sandbox}
	created, err := p.client.Runtime.CreateContainer(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("creating container %s in pod %s: %w", config.Metadata.Name, p.Name, err)
	}
	return &Container{ID: created.ContainerId, Pod: p, runtime: p.client.Runtime, logPath: logPath}, nil
}

// Run is Create, then Start. A container that fails to start is returned with the error.
func (p *Pod) Run(ctx context.Context, config *runtimeapi.ContainerConfig) (*Container, error) {
	container, err := p.Create(ctx, config)
	if err != nil {
		return nil, err
	}
	return container, container.Start(ctx)
}

// Start starts the container. This is when the runtime's create and start are called.
func (c *Container) Start(ctx context.Context) error {
	_, err := c.runtime.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: c.ID})
	return c.wrap("starting", err)
}

// Stop sends the stop signal, and SIGKILL after grace, which counts in whole seconds.
func (c *Container) Stop(ctx context.Context, grace time.Duration) error {
	_, err := c.runtime.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: c.ID, Timeout: int64(grace.Seconds())})
	return c.wrap("stopping", err)
}

// Remove kills and removes the container.
func (c *Container) Remove(ctx context.Context) error {
	_, err := c.runtime.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: c.ID})
	return c.wrap("removing", err)
}

// Status returns the container's state as kubelet would see it.
func (c *Container) Status(ctx context.Context) (*runtimeapi.ContainerStatus, error) {
	response, err := c.runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: c.ID})
	return response.GetStatus(), c.wrap("inspecting", err)
}

// PID returns the container's init, as the node numbers it.
func (c *Container) PID(ctx context.Context) (int, error) {
	response, err := c.runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: c.ID, Verbose: true})
	if err != nil {
		return 0, c.wrap("inspecting", err)
	}
	var info struct{ PID int }
	if err := json.Unmarshal([]byte(response.Info["info"]), &info); err != nil {
		return 0, c.wrap("inspecting", err)
	}
	if info.PID == 0 {
		return 0, fmt.Errorf("container %.12s in pod %s is not running", c.ID, c.Pod.Name)
	}
	return info.PID, nil
}

// ExecSync runs a command in the container. A non-zero exit is not an error.
func (c *Container) ExecSync(ctx context.Context, command ...string) (*runtimeapi.ExecSyncResponse, error) {
	response, err := c.runtime.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: c.ID, Cmd: command})
	return response, c.wrap("running a command in", err)
}

// Output is ExecSync for a command that must succeed. It returns standard output.
func (c *Container) Output(ctx context.Context, command ...string) (string, error) {
	output, err := c.Pod.client.Output(ctx, c.ID, command...)
	return output, c.wrap("running a command in", err)
}

// Output is Container.Output for a container that is known by its ID alone, as kubelet's are.
func (c *Client) Output(ctx context.Context, containerID string, command ...string) (string, error) {
	response, err := c.Runtime.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: containerID, Cmd: command})
	if err != nil {
		return "", err
	}
	if response.ExitCode != 0 {
		return "", fmt.Errorf("%q exited with %d: %s", command, response.ExitCode, response.Stderr)
	}
	return string(response.Stdout), nil
}

// Log returns what the container has printed on both streams, as kubectl logs would.
func (c *Container) Log() (string, error) {
	content, err := os.ReadFile(c.logPath)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for line := range strings.Lines(string(content)) {
		// TIME STREAM TAG TEXT, where the tag P marks a part of a longer line.
		fields := strings.SplitN(line, " ", 4)
		switch {
		case len(fields) < 4:
		case fields[2] == "P":
			text.WriteString(strings.TrimSuffix(fields[3], "\n"))
		default:
			text.WriteString(fields[3])
		}
	}
	return text.String(), nil
}

func (c *Container) wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s container %.12s in pod %s: %w", doing, c.ID, c.Pod.Name, err)
}
