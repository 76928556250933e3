// Package mounts tells what a container's mounts are, from where kubelet and containerd keep their sources.
package mounts

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Kind says who owns a mount's content, and so what a snapshot does with it.
type Kind string

// The kinds.
const (
	// Virtual is no bind mount: proc, sysfs, a tmpfs. CRIU saves what it holds.
	Virtual Kind = "virtual"
	// Scratch starts empty with the pod or the container, and is captured.
	Scratch Kind = "scratch"
	// Content is a ConfigMap, Secret, projected or downward volume. It is compared, not captured.
	Content Kind = "content"
	// PodFile is written by the node for each pod, such as /etc/hosts.
	PodFile Kind = "pod file"
	// Image is an OCI image mounted as a volume.
	Image Kind = "image"
	// Persistent and Host outlive the pod. They are never captured or rolled back.
	Persistent Kind = "persistent"
	Host       Kind = "host"
	// Pages is Rekindle's directory of mapped page files.
	Pages Kind = "pages"
)

// Mount is one of a container's mounts.
type Mount struct {
	specs.Mount
	Kind Kind
	// Path is the destination as processes see it, with symlinks resolved.
	Path string
	// Origin tells apart mounts of the kinds whose content Rekindle does not read.
	Origin string
	// FromImage is set for a Scratch volume that the image declares. No other container sees it.
	FromImage bool
	// PodShm is set for the /dev/shm that the pod's containers share, and Control for Rekindle's own control directory.
	PodShm, Control bool
	// Driver is set for a Host mount that came with a device: one file of its driver.
	Driver bool
}

// ReadOnly reports whether the container cannot write to the mount.
func (m Mount) ReadOnly() bool {
	return slices.Contains(m.Options, "ro") || slices.Contains(m.Options, "rro")
}

// Outlives reports whether the mount's content outlives the pod.
func (m Mount) Outlives() bool { return m.Kind == Persistent || m.Kind == Host }

// Owner identifies the container whose mounts are classified.
type Owner struct {
	PodUID, SandboxID, ContainerID string
	// ControlDir and PagesDir are the sources of Rekindle's own mounts.
	ControlDir, PagesDir string
}

// List has a container's mounts in the order in which they are mounted.
type List []Mount

// Classify describes the mounts of a container whose root is at rootfs.
func Classify(mounts []specs.Mount, rootfs string, owner Owner) (List, error) {
	classified := make(List, len(mounts))
	for i, m := range mounts {
		path, err := classified[:i].resolve(rootfs, m.Destination)
		if err != nil {
			return nil, err
		}
		classified[i] = Mount{Mount: m, Path: path, FromImage: owner.fromImage(m)}
		classified[i].PodShm = strings.HasSuffix(m.Source, "/sandboxes/"+owner.SandboxID+"/shm")
		classified[i].Control = m.Source == owner.ControlDir
		classified[i].Kind, classified[i].Origin, err = owner.kindOf(m)
		if err != nil {
			return nil, fmt.Errorf("mount %q: %w", m.Destination, err)
		}
	}
	return classified, nil
}

// IsDriverFile reports whether a mount that is none of the pod's volumes is such as CDI adds for a driver.
func (m Mount) IsDriverFile() bool {
	info, err := os.Stat(m.Source)
	if m.Kind != Host || err != nil {
		return false
	}
	isNVIDIAsSocket := info.Mode().Type() == fs.ModeSocket && strings.Contains(m.Destination, "/nvidia-")
	return info.Mode().IsRegular() && m.ReadOnly() || isNVIDIAsSocket
}

func (o Owner) fromImage(m specs.Mount) bool {
	return strings.Contains(m.Source, "/containers/"+o.ContainerID+"/volumes/")
}

func (o Owner) kindOf(m specs.Mount) (kind Kind, origin string, err error) {
	if m.Type != "bind" && !slices.Contains(m.Options, "bind") && !slices.Contains(m.Options, "rbind") {
		return Virtual, "", nil
	}
	if kubeletDir, inPod, ok := strings.Cut(m.Source, "/pods/"+o.PodUID+"/"); ok {
		return kubeletKind(filepath.Join(kubeletDir, "pods", o.PodUID), strings.Split(inPod, "/"))
	}
	if _, image, ok := strings.Cut(m.Source, "/image-volumes/"+o.SandboxID+"/"); ok {
		return Image, image, nil
	}
	_, inSandbox, _ := strings.Cut(m.Source, "/sandboxes/"+o.SandboxID+"/")
	switch {
	case m.Source == o.PagesDir:
		return Pages, "", nil
	case m.Source == o.ControlDir, inSandbox == "shm", o.fromImage(m):
		return Scratch, "", nil
	case inSandbox != "":
		return PodFile, "", nil
	}
	return Host, m.Source, nil
}

// kubeletKind reads a path in a pod's directory: volumes/PLUGIN/NAME, volume-subpaths/NAME/…, or one of its files.
func kubeletKind(podDir string, path []string) (kind Kind, origin string, err error) {
	switch {
	case len(path) >= 3 && path[0] == "volumes":
		return pluginKind(path[1], path[2])
	case len(path) >= 2 && path[0] == "volume-subpaths":
		plugin, err := pluginOf(podDir, path[1])
		if err != nil {
			return "", "", err
		}
		return pluginKind(plugin, path[1])
	}
	return PodFile, "", nil
}

func pluginKind(plugin, name string) (kind Kind, origin string, err error) {
	switch strings.TrimPrefix(plugin, "kubernetes.io~") {
	case "empty-dir":
		return Scratch, "", nil
	case "configmap", "secret", "projected", "downward-api":
		return Content, "", nil
	case "":
		return Host, name, nil
	}
	return Persistent, name, nil
}

// pluginOf finds the plugin of a volume. It is "" for a host path, which has no directory.
func pluginOf(podDir, name string) (string, error) {
	volumes, err := fs.Glob(os.DirFS(podDir), "volumes/*/"+name)
	if err != nil || len(volumes) == 0 {
		return "", err
	}
	return filepath.Base(filepath.Dir(volumes[0])), nil
}
