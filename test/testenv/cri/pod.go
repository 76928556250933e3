package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"

	"k8s.io/apimachinery/pkg/util/uuid"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/internal/cgroup"
	"github.com/rekindle-dev/rekindle/test/internal/node"
)

// PodConfig describes a sandbox. Only Name is required.
type PodConfig struct {
	Name                string
	Namespace           string // default: "default"
	UID                 string // default: a random one
	Hostname            string // default: Name, or the node's on the host network
	Annotations, Labels map[string]string
	// RuntimeHandler is empty for plain runc.
	RuntimeHandler string
	HostNetwork    bool
	SharePID       bool
	Privileged     bool
}

// A Pod is a running sandbox.
type Pod struct {
	// PodConfig has its defaults filled in.
	PodConfig
	ID string
	// IP is the node's own for a pod on the host network.
	IP string

	client  *Client
	sandbox *runtimeapi.PodSandboxConfig
}

// RunPod starts a sandbox.
func (c *Client) RunPod(ctx context.Context, config PodConfig) (*Pod, error) {
	config.Namespace = cmp.Or(config.Namespace, "default")
	config.UID = cmp.Or(config.UID, string(uuid.NewUUID()))
	if !config.HostNetwork {
		config.Hostname = cmp.Or(config.Hostname, config.Name)
	}
	pod := &Pod{PodConfig: config, client: c, sandbox: &runtimeapi.PodSandboxConfig{
		Metadata:     &runtimeapi.PodSandboxMetadata{Name: config.Name, Namespace: config.Namespace, Uid: config.UID},
		Hostname:     config.Hostname,
		LogDirectory: fmt.Sprintf("/var/log/pods/%s_%s_%s", config.Namespace, config.Name, config.UID),
		Labels:       config.labels(),
		Annotations:  config.Annotations,
		Linux: &runtimeapi.LinuxPodSandboxConfig{
			CgroupParent: path.Join(c.cgroupRoot, "pod"+config.UID),
			SecurityContext: &runtimeapi.LinuxSandboxSecurityContext{
				NamespaceOptions: config.namespaces(),
				Privileged:       config.Privileged,
			},
		},
	}}
	if err := os.MkdirAll(pod.sandbox.LogDirectory, 0o755); err != nil {
		return nil, err
	}
	request := &runtimeapi.RunPodSandboxRequest{Config: pod.sandbox, RuntimeHandler: config.RuntimeHandler}
	started, err := c.Runtime.RunPodSandbox(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("running pod %s: %w", config.Name, err)
	}
	pod.ID = started.PodSandboxId
	status, err := c.Runtime.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: pod.ID})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("status of pod %s: %w", config.Name, err), pod.Remove(context.WithoutCancel(ctx)))
	}
	pod.IP = cmp.Or(status.GetStatus().GetNetwork().GetIp(), node.FirstIP)
	return pod, nil
}

// Remove kills the pod's containers and removes it all. It may be repeated.
func (p *Pod) Remove(ctx context.Context) error {
	if _, err := p.client.Runtime.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: p.ID}); err != nil {
		return fmt.Errorf("removing pod %s: %w", p.Name, err)
	}
	return errors.Join(os.RemoveAll(p.sandbox.LogDirectory), cgroup.Tree(p.sandbox.Linux.CgroupParent).Remove())
}

func (c PodConfig) labels() map[string]string {
	labels := map[string]string{
		"io.kubernetes.pod.name":      c.Name,
		"io.kubernetes.pod.namespace": c.Namespace,
		"io.kubernetes.pod.uid":       c.UID,
	}
	maps.Copy(labels, c.Labels)
	return labels
}

func (c PodConfig) namespaces() *runtimeapi.NamespaceOption {
	options := &runtimeapi.NamespaceOption{Pid: runtimeapi.NamespaceMode_CONTAINER}
	if c.SharePID {
		options.Pid = runtimeapi.NamespaceMode_POD
	}
	if c.HostNetwork {
		options.Network = runtimeapi.NamespaceMode_NODE
	}
	return options
}
