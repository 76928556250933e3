package cri

import (
	"cmp"
	"fmt"
	"maps"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/internal/image"
)

// What kubelet passes for an unprivileged container. containerd masks nothing by itself.
var (
	maskedPaths = []string{
		"/proc/asound", "/proc/acpi", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/timer_list", "/proc/timer_stats", "/proc/sched_debug", "/proc/scsi",
		"/sys/firmware", "/sys/devices/virtual/powercap",
	}
	readonlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

// withDefaults returns a copy of config with what kubelet would have filled in.
func (p *Pod) withDefaults(config *runtimeapi.ContainerConfig) *runtimeapi.ContainerConfig {
	config = proto.CloneOf(config)
	config.Metadata = cmp.Or(config.Metadata, &runtimeapi.ContainerMetadata{})
	config.Metadata.Name = cmp.Or(config.Metadata.Name, "main")
	config.Image = cmp.Or(config.Image, &runtimeapi.ImageSpec{Image: image.Workloads})
	config.Image.UserSpecifiedImage = cmp.Or(config.Image.UserSpecifiedImage, config.Image.Image)
	config.LogPath = cmp.Or(config.LogPath, fmt.Sprintf("%s/%d.log", config.Metadata.Name, config.Metadata.Attempt))

	labels := p.labels()
	labels["io.kubernetes.container.name"] = config.Metadata.Name
	maps.Copy(labels, config.Labels)
	config.Labels = labels

	config.Linux = cmp.Or(config.Linux, &runtimeapi.LinuxContainerConfig{})
	config.Linux.SecurityContext = cmp.Or(config.Linux.SecurityContext, &runtimeapi.LinuxContainerSecurityContext{})
	security := config.Linux.SecurityContext
	security.NamespaceOptions = cmp.Or(security.NamespaceOptions, p.namespaces())
	if security.MaskedPaths == nil {
		security.MaskedPaths = maskedPaths
	}
	if security.ReadonlyPaths == nil {
		security.ReadonlyPaths = readonlyPaths
	}
	return config
}
