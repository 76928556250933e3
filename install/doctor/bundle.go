package doctor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

// The trial's containers have the node's own programs, read-only, in place of an image.
var programDirs = []string{"/bin", "/lib", "/lib64", "/usr"}

func newID() string { return strings.ToLower(rand.Text()) }

func bind(source, destination, mode string) specs.Mount {
	return specs.Mount{Source: source, Destination: destination, Type: "bind", Options: []string{"bind", "private", mode}}
}

func (t *trial) spec(id, script string) *specs.Spec {
	spec := &specs.Spec{
		Version: specs.Version,
		Root:    &specs.Root{Path: "rootfs"},
		Process: &specs.Process{Args: []string{"/bin/sh", "-c", script}, Cwd: "/", Env: []string{"PATH=/usr/bin:/bin"}, NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{}},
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
	for _, shared := range []struct {
		kind specs.LinuxNamespaceType
		file string
	}{{specs.IPCNamespace, "ipc"}, {specs.UTSNamespace, "uts"}, {specs.NetworkNamespace, "net"}} {
		namespace := specs.LinuxNamespace{Type: shared.kind}
		if id != t.sandboxID {
			namespace.Path = fmt.Sprintf("/proc/%d/ns/%s", t.sandboxPID, shared.file)
		}
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, namespace)
	}
	for _, dir := range programDirs {
		if source, err := filepath.EvalSymlinks(dir); err == nil {
			spec.Mounts = append(spec.Mounts, bind(source, dir, "ro"))
		}
	}
	return spec
}

// bundle lays a container out as containerd does, and returns the call with which the shim would create it.
func (t *trial) bundle(id string, spec *specs.Spec) (runc.Call, error) {
	call := runc.Call{Command: "create", ID: id, Bundle: filepath.Join(t.dir, id), Globals: []string{"--root", filepath.Join(t.dir, "runc")}}
	in := func(name string) string { return filepath.Join(call.Bundle, name) }
	if call.PIDFile = in("pid"); t.systemd {
		call.Globals = append(call.Globals, "--systemd-cgroup")
	}
	t.containers = append(t.containers, runc.Container{Runtime: t.cfg.Runtime, Globals: call.Globals, ID: id})
	encoded, err := json.Marshal(spec)
	for _, dir := range []string{"lower", "upper", "work", "rootfs"} {
		err = errors.Join(err, os.MkdirAll(in(dir), 0o755))
	}
	if err = errors.Join(err, os.WriteFile(in("config.json"), encoded, 0o600)); err != nil {
		return call, err
	}
	if err := unix.Mount("overlay", in("rootfs"), "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", in("lower"), in("upper"), in("work"))); err != nil {
		return call, fmt.Errorf("mount an overlay in the store: %w", err)
	}
	return call, nil
}

func (t *trial) startCold(ctx context.Context, call runc.Call) (pid int, err error) {
	log := filepath.Join(call.Bundle, "log")
	args := slices.Concat(call.Globals, []string{"--log", log, "run", "--detach", "--bundle", call.Bundle, "--pid-file", call.PIDFile, call.ID})
	if err := exec.CommandContext(ctx, t.cfg.Runtime, args...).Run(); err != nil {
		logged, _ := os.ReadFile(log) // without it, err says enough
		return 0, fmt.Errorf("%w: %s", err, logged)
	}
	written, err := os.ReadFile(call.PIDFile)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(written))
}
