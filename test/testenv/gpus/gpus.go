// Package gpus gives a node stand-ins for NVIDIA's GPUs: their CDI spec with nodes, mounts and hooks, the driver's
// files in /proc, and a libcuda. The nodes are those of harmless devices, under NVIDIA's names.
package gpus

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

// Driver is the version in /proc.
const Driver = "580.65.06"

// ControlDir is where a container's libcuda looks for its fault, and writes its log.
const ControlDir = "/stand-in"

const (
	specDir   = "/var/run/cdi"
	driverDir = "/var/lib/stand-in-driver"
	// A GPU is loop-control or fuse, and nvidiactl is tun. Opening those does nothing.
	miscMajor, controlMinor = 10, 200
)

var minors = []int64{237, 229}

//go:embed testdata
var sources embed.FS

// A Vendor is one CDI spec, with the devices 0 and 1.
type Vendor struct {
	Kind string
	// Library is the node's path of its libcuda.
	Library string
}

// Device is a qualified name.
func (v Vendor) Device(number int) string { return fmt.Sprint(v.Kind, "=", number) }

// These types have the fields of the CDI specification that are used here.
type (
	spec struct {
		Version string   `json:"cdiVersion"`
		Kind    string   `json:"kind"`
		Devices []device `json:"devices"`
		Edits   edits    `json:"containerEdits"`
	}
	device struct {
		Name  string `json:"name"`
		Edits edits  `json:"containerEdits"`
	}
	edits struct {
		Env    []string `json:"env,omitempty"`
		Nodes  []node   `json:"deviceNodes,omitempty"`
		Hooks  []Hook   `json:"hooks,omitempty"`
		Mounts []mount  `json:"mounts,omitempty"`
	}
	node struct {
		Path     string `json:"path"`
		HostPath string `json:"hostPath"`
		Type     string `json:"type"`
		Major    int64  `json:"major"`
		Minor    int64  `json:"minor"`
		FileMode uint32 `json:"fileMode"`
	}
	mount struct {
		HostPath      string   `json:"hostPath"`
		ContainerPath string   `json:"containerPath"`
		Options       []string `json:"options"`
	}
)

// A Hook is an OCI hook.
type Hook struct {
	Name string   `json:"hookName"`
	Path string   `json:"path"`
	Args []string `json:"args"`
}

// CreateHook runs testdata/hook.sh.
func CreateHook(args ...string) Hook {
	return Hook{"createContainer", filepath.Join(driverDir, "hook.sh"), append([]string{"hook.sh"}, args...)}
}

func nodeAt(path string, minor int64) node {
	return node{path, "/dev/null", "c", miscMajor, minor, 0o666}
}

var (
	serial    atomic.Int64
	libraries sync.Map
)

// Declare adds a spec until the test ends. version is that of its libcuda, and of the driver that this reports.
func Declare(t *testing.T, version string, more ...Hook) Vendor {
	t.Helper()
	assert.Must(t, loadDriver())
	build, _ := libraries.LoadOrStore(version, sync.OnceValues(func() ([]byte, error) { return compile(version) }))
	library, err := build.(func() ([]byte, error))()
	assert.Must(t, err)
	number := serial.Add(1)
	v := Vendor{Kind: fmt.Sprint("nvidia.com/stand-in", number), Library: filepath.Join(driverDir, fmt.Sprint("libcuda-", number))}
	assert.Must(t, os.WriteFile(v.Library, library, 0o755))

	declared := spec{Version: "0.5.0", Kind: v.Kind, Edits: edits{
		Env:    []string{"NVIDIA_VISIBLE_DEVICES=void"},
		Nodes:  []node{nodeAt("/dev/nvidiactl", controlMinor)},
		Hooks:  append([]Hook{CreateHook("driver", version)}, more...),
		Mounts: []mount{{v.Library, "/opt/driver/libcuda.so." + version, []string{"ro", "nosuid", "nodev", "rbind", "rprivate"}}},
	}}
	for i, minor := range minors {
		link := fmt.Sprintf("../card%d::/dev/dri/by-path/pci-0000:%d0:00.0-card", i, i+1)
		declared.Devices = append(declared.Devices, device{fmt.Sprint(i), edits{
			Nodes: []node{nodeAt(fmt.Sprint("/dev/nvidia", i), minor), nodeAt(fmt.Sprint("/dev/dri/card", i), minor)},
			Hooks: []Hook{CreateHook("link", link)},
		}})
	}
	content, err := json.Marshal(declared)
	assert.Must(t, err)
	file := filepath.Join(specDir, fmt.Sprint("stand-in-", number, ".json"))
	// containerd reads a spec as soon as it appears.
	assert.Must(t, errors.Join(os.WriteFile(file+".new", content, 0o644), os.Rename(file+".new", file)))
	t.Cleanup(func() { assert.Must(t, errors.Join(os.Remove(file), os.Remove(v.Library))) })
	return v
}

// loadDriver changes only the node's own mount namespace.
var loadDriver = sync.OnceValue(func() error {
	err := errors.Join(os.RemoveAll(driverDir), os.MkdirAll(driverDir, 0o755), os.MkdirAll(specDir, 0o755),
		unix.Mount("tmpfs", "/proc/driver", "tmpfs", 0, "mode=555"))
	if err != nil {
		return err
	}
	hook, _ := sources.ReadFile("testdata/hook.sh") // it is embedded
	err = os.WriteFile(filepath.Join(driverDir, "hook.sh"), hook, 0o755)
	for i, minor := range minors {
		dir := fmt.Sprintf("/proc/driver/nvidia/gpus/0000:%d0:00.0", i+1)
		information := fmt.Sprintf("Model: \t\t Stand-in\nGPU UUID: \t GPU-%d\nDevice Minor: \t %d\n", i, minor)
		err = errors.Join(err, os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/information", []byte(information), 0o444))
	}
	version := "NVRM version: NVIDIA UNIX x86_64 Kernel Module  " + Driver + "  Sun Jul 27 07:14:19 UTC 2025\n"
	return errors.Join(err, os.WriteFile("/proc/driver/nvidia/version", []byte(version), 0o444))
})

func compile(version string) ([]byte, error) {
	source, _ := sources.ReadFile("testdata/libcuda.c") // it is embedded
	output := filepath.Join(driverDir, "built-"+version)
	cmd := exec.Command("cc", "-Wall", "-Werror", "-shared", "-fPIC", "-pthread", "-Wl,-soname,libcuda.so.1",
		fmt.Sprintf("-DVERSION=%q", version), "-o", output, "-x", "c", "-")
	cmd.Stdin = strings.NewReader(string(source))
	if complaint, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compile the stand-in for libcuda: %w: %s", err, complaint)
	}
	return os.ReadFile(output)
}

// A Control is the node's side of a container's ControlDir.
type Control struct {
	t   *testing.T
	Dir string
}

// NewControl has no fault, and an empty log that any user can write to.
func NewControl(t *testing.T) Control {
	c := Control{t, t.TempDir()}
	log := filepath.Join(c.Dir, "log")
	assert.Must(t, errors.Join(os.Chmod(c.Dir, 0o755), os.WriteFile(log, nil, 0o666), os.Chmod(log, 0o666)))
	return c
}

// Inject replaces the fault. testdata/libcuda.c lists them.
func (c Control) Inject(fault string) {
	c.t.Helper()
	file := filepath.Join(c.Dir, "fault")
	assert.Must(c.t, errors.Join(os.WriteFile(file+".new", []byte(fault), 0o644), os.Rename(file+".new", file)))
}

// Log has a line such as "lock 1 by 0/400" for each call so far, with the PID, and the caller's user and capabilities.
func (c Control) Log() []string {
	c.t.Helper()
	log, err := os.ReadFile(filepath.Join(c.Dir, "log"))
	assert.Must(c.t, err)
	return strings.FieldsFunc(string(log), func(r rune) bool { return r == '\n' })
}

// Calls is the first word of each of those lines, with a space between them.
func (c Control) Calls() string {
	var calls []string
	for _, line := range c.Log() {
		calls = append(calls, strings.Fields(line)[0])
	}
	return strings.Join(calls, " ")
}
