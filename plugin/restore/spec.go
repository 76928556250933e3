package restore

import (
	"bytes"
	"encoding/json"
	"os"
	"runtime"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

const (
	// criuConfigAnnotation tells runc where a container's CRIU configuration is.
	criuConfigAnnotation = "org.criu.config"
	ioUringSetup         = "io_uring_setup"
)

// object is a part of config.json. specs.Spec would drop the fields of a newer OCI spec.
type object = map[string]any

// child returns the object under a key, which it adds if there is none.
func child(parent object, key string) object {
	if _, ok := parent[key].(object); !ok {
		parent[key] = object{}
	}
	return parent[key].(object)
}

func readDocument(file string) (document object, _ error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber() // a float cannot hold every limit, nor every argument of a system call
	err = decoder.Decode(&document)
	return document, err
}

// amendSpec makes the container one that CRIU can dump, and returns its new spec. spec is the file's
// content, to which the caller may have added environment variables. All else in the file stays as it is.
func amendSpec(file string, spec *specs.Spec, criuConfig string) (*specs.Spec, error) {
	document, err := readDocument(file)
	if err != nil {
		return nil, err
	}
	child(document, "annotations")[criuConfigAnnotation] = criuConfig
	if len(spec.Process.Env) > 0 {
		child(document, "process")["env"] = spec.Process.Env
	}
	hideIOUring(child(document, "linux"), spec.Linux.Seccomp)
	if err := disk.Write(file, document); err != nil {
		return nil, err
	}
	amended, err := disk.Read[specs.Spec](file)
	return &amended, err
}

// hideIOUring makes libuv and its like use epoll, because CRIU cannot save an io_uring. It never allows
// what the profile denies. profile is the typed form of linux's.
func hideIOUring(linux object, profile *specs.LinuxSeccomp) {
	if profile == nil {
		profile = &specs.LinuxSeccomp{DefaultAction: specs.ActAllow}
		linux["seccomp"] = object{"defaultAction": specs.ActAllow, "architectures": architectures[runtime.GOARCH]}
	}
	if !allowsIOUring(profile) {
		return
	}
	seccomp := child(linux, "seccomp")
	rules, _ := seccomp["syscalls"].([]any)
	var amended []any
	for i, rule := range profile.Syscalls {
		names := slices.DeleteFunc(slices.Clone(rule.Names), func(name string) bool { return name == ioUringSetup })
		if len(names) > 0 {
			rules[i].(object)["names"] = names
			amended = append(amended, rules[i])
		}
	}
	missing := specs.LinuxSyscall{Names: []string{ioUringSetup}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))}
	seccomp["syscalls"] = append(amended, missing)
}

// architectures are all that a node runs. A filter kills the system calls of each that it does not list.
var architectures = map[string][]specs.Arch{
	"amd64": {specs.ArchX86_64, specs.ArchX86, specs.ArchX32},
	"arm64": {specs.ArchAARCH64, specs.ArchARM},
}

func allowsIOUring(profile *specs.LinuxSeccomp) bool {
	allows := func(action specs.LinuxSeccompAction) bool { return action == specs.ActAllow || action == specs.ActLog }
	allowed := allows(profile.DefaultAction)
	for _, rule := range profile.Syscalls {
		if !slices.Contains(rule.Names, ioUringSetup) {
			continue
		}
		if !allows(rule.Action) {
			return false
		}
		allowed = true
	}
	return allowed
}
