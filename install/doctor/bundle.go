package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

// The trial's containers have the node's own programs, read-only, in place of an image.
var programDirs = []string{"/bin", "/lib", "/lib64", "/usr"}

// podNamespaces are those that a container shares with its sandbox, by their names in /proc.
var podNamespaces = map[string]specs.LinuxNamespaceType{
	"ipc": specs.IPCNamespace, "uts": specs.UTSNamespace, "net": specs.NetworkNamespace,
}

func newID() string { return strings.ToLower(rand.Text()) }

func bind(source, destination, mode string) specs.Mount {
	return specs.Mount{Source: source, Destination: destination, Type: "bind", Options: []string{"bind", "private", mode}}
}

func (t *trial) spec(id, script string, mounts []specs.Mount) *specs.Spec {
	spec := &specs.Spec{
		Version: specs.Version,
		Root:    &specs.Root{Path: "rootfs"},
		Process: &specs.Process{
			Args: []string{"/bin/sh", "-c", script}, Cwd: "/", Env: []string{"PATH=/usr/bin:/bin"},
			NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=64k"}},
		},
		Linux: &specs.Linux{
			CgroupsPath: "rekindle-self-test-" + id, Resources: &specs.LinuxResources{},
			Namespaces: []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}},
		},
	}
	if t.systemd {
		spec.Linux.CgroupsPath = "system.slice:rekindle-self-test:" + id
	}
	for _, file := range slices.Sorted(maps.Keys(podNamespaces)) {
		namespace := specs.LinuxNamespace{Type: podNamespaces[file]}
		if id != t.sandboxID {
			namespace.Path = fmt.Sprintf("/proc/%d/ns/%s", t.sandboxPID, file)
		}
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, namespace)
	}
	for _, dir := range programDirs {
		if source, err := filepath.EvalSymlinks(dir); err == nil {
			spec.Mounts = append(spec.Mounts, bind(source, dir, "ro"))
		}
	}
	spec.Mounts = append(spec.Mounts, mounts...)
	return spec
}

// bundle lays a container out as containerd does, and returns the call with which the shim would create it.
func (t *trial) bundle(id, script string, mounts ...specs.Mount) (runc.Call, error) {
	in := func(name string) string { return filepath.Join(t.dir, id, name) }
	call := runc.Call{Command: "create", ID: id, Bundle: in("."), PIDFile: in("pid")}
	call.Globals = []string{"--root", filepath.Join(t.dir, "runc")}
	if t.systemd {
		call.Globals = append(call.Globals, "--systemd-cgroup")
	}
	t.containers = append(t.containers, runc.Container{Runtime: t.cfg.Runtime, Globals: call.Globals, ID: id})
	for _, dir := range []string{"lower", "upper", "work", "rootfs"} {
		if err := os.MkdirAll(in(dir), 0o755); err != nil {
			return call, err
		}
	}
	if err := disk.Write(in("config.json"), t.spec(id, script, mounts)); err != nil {
		return call, err
	}
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", in("lower"), in("upper"), in("work"))
	if err := unix.Mount("overlay", in("rootfs"), "overlay", 0, layers); err != nil {
		return call, fmt.Errorf("mount an overlay in the store: %w", err)
	}
	return call, nil
}

func (t *trial) startCold(ctx context.Context, call runc.Call) (pid int, err error) {
	log := filepath.Join(call.Bundle, "log")
	args := []string{"--log", log, "run", "--detach", "--bundle", call.Bundle, "--pid-file", call.PIDFile, call.ID}
	if err := exec.CommandContext(ctx, t.cfg.Runtime, slices.Concat(call.Globals, args)...).Run(); err != nil {
		logged, _ := os.ReadFile(log) // without it, err says enough
		return 0, fmt.Errorf("%w: %s", err, logged)
	}
	written, err := os.ReadFile(call.PIDFile)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(written))
}
