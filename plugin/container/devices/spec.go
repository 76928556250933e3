// Package devices is about what a container gets with a device, from CDI or a device plugin: nodes, and hooks that make
// files and mounts. A clone gets those of its own pod, in place of its source's.
package devices

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func hooksOf(spec *specs.Spec) specs.Hooks { return *cmp.Or(spec.Hooks, &specs.Hooks{}) }

// earlyHooks run on the node. `runc restore` runs them too, but before the container has mounts.
func earlyHooks(spec *specs.Spec) []specs.Hook {
	hooks := hooksOf(spec)
	return slices.Concat(hooks.Prestart, hooks.CreateRuntime) //nolint:staticcheck // NVIDIA's legacy hook is one
}

// Equipped reports whether a clone's /dev, and what hooks make, must be its own.
func Equipped(spec *specs.Spec) bool { return HasHooks(spec) || len(Allotted(spec)) > 0 }

// HasHooks reports whether there are createContainer hooks.
func HasHooks(spec *specs.Spec) bool { return len(hooksOf(spec).CreateContainer) > 0 }

// Allotted lists the devices in whose place another pod may get others. A privileged container has all of its node's.
// And what an early hook makes for a device cannot be told from the rest, so there each device must be the same.
func Allotted(spec *specs.Spec) (allotted []specs.LinuxDevice) {
	allowsAll := func(rule specs.LinuxDeviceCgroup) bool {
		return rule.Allow && rule.Major == nil && strings.Contains(rule.Access, "w")
	}
	resources := cmp.Or(spec.Linux.Resources, &specs.LinuxResources{})
	if slices.ContainsFunc(resources.Devices, allowsAll) || len(earlyHooks(spec)) > 0 {
		return nil
	}
	for _, device := range spec.Linux.Devices {
		if device.Type == "c" && strings.HasPrefix(device.Path, "/dev/") {
			allotted = append(allotted, device)
		}
	}
	// A node has only one of a device such as /dev/fuse.
	isNumbered := func(device specs.LinuxDevice) bool { return number().MatchString(device.Path) }
	if !HasHooks(spec) && !slices.ContainsFunc(allotted, isNumbered) {
		return nil
	}
	return allotted
}

// UnrunHooks names the kinds of the container's hooks that a clone would not get as a cold start does.
func UnrunHooks(spec *specs.Spec) (kinds []string) {
	hooks := hooksOf(spec)
	if len(hooks.StartContainer) > 0 {
		kinds = append(kinds, "startContainer")
	}
	if len(hooks.Poststart) > 0 {
		kinds = append(kinds, "poststart")
	}
	if HasHooks(spec) && len(earlyHooks(spec)) > 0 {
		kinds = append(kinds, "prestart or createRuntime together with createContainer")
	}
	return kinds
}

// Injected reports whether a GPU is put into the container behind its spec's back. runtime is the path of the real one.
func Injected(spec *specs.Spec, runtime string, requestsGPU bool) bool {
	isLegacyHook := func(hook specs.Hook) bool { return strings.HasPrefix(filepath.Base(hook.Path), "nvidia-container-") }
	if slices.ContainsFunc(earlyHooks(spec), isLegacyHook) || requestsGPU && len(spec.Linux.Devices) == 0 {
		return true
	}
	return strings.HasPrefix(filepath.Base(runtime), "nvidia-container-runtime") && asksWrapper(spec)
}

// asksWrapper reports whether NVIDIA's wrapper of runc would add to the spec. It does that for a create, and not for a restore.
func asksWrapper(spec *specs.Spec) bool {
	namesGPU := func(m specs.Mount) bool { return strings.Contains(m.Destination, "/nvidia-container-devices/") }
	if slices.ContainsFunc(spec.Mounts, namesGPU) {
		return true
	}
	asks := false
	for _, variable := range spec.Process.Env {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case "NVIDIA_VISIBLE_DEVICES":
			return value != "" && value != "void"
		case "CUDA_VERSION":
			asks = true // an old image gets all GPUs by that alone
		}
	}
	return asks
}

// The runtime starts for every call to runc, so a pattern is compiled only for a container that has devices.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

var number = pattern(`\d+`)

// Kinds describes the container's devices, and its rules for them, without all that tells one of a kind from another.
func Kinds(spec *specs.Spec) (nodes, rules []string) {
	allotted := Allotted(spec)
	for _, device := range spec.Linux.Devices {
		name := fmt.Sprint(device.Path, " ", device.Major, ":", device.Minor)
		// Only its number tells which part of a GPU a MIG instance is.
		if slices.Contains(allotted, device) && !strings.HasPrefix(device.Path, "/dev/nvidia-caps/") {
			name = number().ReplaceAllString(device.Path, "N") + " " + modelOf(device)
		}
		nodes = append(nodes, fmt.Sprintln(name, device.Type, orZero(device.FileMode), orZero(device.UID), orZero(device.GID)))
	}
	for _, rule := range cmp.Or(spec.Linux.Resources, &specs.LinuxResources{}).Devices {
		subject := fmt.Sprint(orAny(rule.Major), ":", orAny(rule.Minor))
		if slices.ContainsFunc(allotted, func(d specs.LinuxDevice) bool { return subject == fmt.Sprint(d.Major, ":", d.Minor) }) {
			subject = "allotted"
		}
		rules = append(rules, fmt.Sprintln(rule.Allow, rule.Type, subject, rule.Access))
	}
	slices.Sort(nodes)
	slices.Sort(rules)
	return nodes, rules
}

func orZero[T any](pointer *T) T { return *cmp.Or(pointer, new(T)) }

func orAny(number *int64) string {
	if number == nil {
		return "*"
	}
	return fmt.Sprint(*number)
}

// modelOf has what sysfs tells of a device's hardware and driver. That is nothing for NVIDIA's.
func modelOf(device specs.LinuxDevice) (model string) {
	for _, name := range []string{"vendor", "device", "driver/module/version"} {
		value, _ := os.ReadFile(fmt.Sprintf("/sys/dev/char/%d:%d/device/%s", device.Major, device.Minor, name))
		model += string(value)
	}
	return model
}

// HookKinds returns the hooks without the arguments that name a device, as NVIDIA's link to a GPU's place on the bus does.
func HookKinds(spec *specs.Spec) *specs.Hooks {
	if !HasHooks(spec) {
		return spec.Hooks
	}
	hooks := *spec.Hooks
	hooks.CreateContainer = slices.Clone(hooks.CreateContainer)
	for i, hook := range hooks.CreateContainer {
		namesDevice := func(argument string) bool { return devicePath().MatchString(argument) }
		hooks.CreateContainer[i].Args = slices.DeleteFunc(slices.Clone(hook.Args), namesDevice)
	}
	return &hooks
}

// devicePath matches an argument such as /dev/dri/card1, --path=/dev/dri or ../card1::/dev/dri/by-path/x, and no script.
var devicePath = pattern(`^(\S*[:=])?/dev/\S+$`)

var nvidiaCard = pattern(`^/dev/nvidia\d+$`)

// CardMinors lists the minor numbers of the container's NVIDIA GPUs.
func CardMinors(spec *specs.Spec) (minors []int64) {
	for _, device := range spec.Linux.Devices {
		if nvidiaCard().MatchString(device.Path) {
			minors = append(minors, device.Minor)
		}
	}
	return minors
}
