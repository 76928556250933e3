package restore

import (
	"encoding/json"
	"errors"
	"maps"
	"runtime"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// criuConfigAnnotation tells runc where a container's CRIU configuration is.
const criuConfigAnnotation = "org.criu.config"

// object keeps the fields of a newer OCI spec that specs.Spec would drop.
type object map[string]json.RawMessage

// amendSpec makes the container one that CRIU can dump, in spec and in its file.
func amendSpec(file string, spec *specs.Spec, criuConfig string) error {
	annotations := map[string]string{}
	maps.Copy(annotations, spec.Annotations)
	annotations[criuConfigAnnotation] = criuConfig
	spec.Annotations, spec.Linux.Seccomp = annotations, withoutIOUring(spec.Linux.Seccomp)

	top, err := disk.Read[object](file)
	if err != nil {
		return err
	}
	var linux object
	if err := json.Unmarshal(top["linux"], &linux); err != nil {
		return err
	}
	if err := errors.Join(set(top, "annotations", spec.Annotations), set(linux, "seccomp", spec.Linux.Seccomp), set(top, "linux", linux)); err != nil {
		return err
	}
	return disk.Write(file, top)
}

func set[T any](o object, key string, value T) (err error) {
	o[key], err = json.Marshal(value)
	return err
}

const ioUringSetup = "io_uring_setup"

// withoutIOUring hides io_uring, which CRIU cannot save, so that libuv and its like use epoll. It
// never allows what the profile denied.
func withoutIOUring(profile *specs.LinuxSeccomp) *specs.LinuxSeccomp {
	if profile == nil {
		// A filter kills the system calls of every architecture that it does not list.
		profile = &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Architectures: map[string][]specs.Arch{
			"amd64": {specs.ArchX86_64, specs.ArchX86, specs.ArchX32},
			"arm64": {specs.ArchAARCH64, specs.ArchARM},
		}[runtime.GOARCH]}
	}
	allows := func(action specs.LinuxSeccompAction) bool { return action == specs.ActAllow || action == specs.ActLog }
	amended, allowed := *profile, allows(profile.DefaultAction)
	amended.Syscalls = nil
	for _, rule := range profile.Syscalls {
		if slices.Contains(rule.Names, ioUringSetup) {
			if !allows(rule.Action) {
				return profile
			}
			allowed = true
			rule.Names = slices.DeleteFunc(slices.Clone(rule.Names), func(name string) bool { return name == ioUringSetup })
		}
		if len(rule.Names) > 0 {
			amended.Syscalls = append(amended.Syscalls, rule)
		}
	}
	if !allowed {
		return profile
	}
	amended.Syscalls = append(amended.Syscalls, specs.LinuxSyscall{Names: []string{ioUringSetup}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))})
	return &amended
}
