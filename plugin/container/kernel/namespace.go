package kernel

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// Namespace is the path of a namespace.
type Namespace string

// NamespaceOf returns the namespace of a kind that a container joins, which is "" if it joins none.
// listed is also true for a namespace that runc makes for the container.
func NamespaceOf(spec *specs.Spec, kind specs.LinuxNamespaceType) (joined Namespace, listed bool) {
	for _, ns := range spec.Linux.Namespaces {
		if ns.Type == kind {
			return Namespace(ns.Path), true
		}
	}
	return "", false
}

// SandboxOf returns the pod's sandbox process. containerd names the pod's namespaces by way of its /proc/PID.
func SandboxOf(spec *specs.Spec) Process {
	ipc, _ := NamespaceOf(spec, specs.IPCNamespace)
	return Process(filepath.Join(string(ipc), "..", ".."))
}

// SharesNodePIDs reports whether a container is in the node's own PID namespace.
func SharesNodePIDs(spec *specs.Spec) bool {
	path, listed := NamespaceOf(spec, specs.PIDNamespace)
	joined, joinedErr := os.Stat(string(path))
	own, ownErr := os.Stat(Self.file("ns/pid"))
	return !listed || joinedErr == nil && ownErr == nil && os.SameFile(joined, own)
}

// run runs fn on a thread that has entered the namespace. kind is its CLONE_NEW flag.
func (n Namespace) run(kind int, fn func() error) error {
	namespace, err := os.Open(string(n))
	if err != nil {
		return err
	}
	defer namespace.Close()
	return thread.In(namespace, kind, fn)
}

// HostNames are the names in a UTS namespace.
type HostNames struct{ Host, Domain string }

// HostNamesOf returns the names that a cold container would see.
func HostNamesOf(spec *specs.Spec) (HostNames, error) {
	uts, _ := NamespaceOf(spec, specs.UTSNamespace)
	if uts == "" {
		return HostNames{spec.Hostname, spec.Domainname}, nil
	}
	var names unix.Utsname
	if err := uts.run(unix.CLONE_NEWUTS, func() error { return unix.Uname(&names) }); err != nil {
		return HostNames{}, fmt.Errorf("read the pod's hostname: %w", err)
	}
	return HostNames{unix.ByteSliceToString(names.Nodename[:]), unix.ByteSliceToString(names.Domainname[:])}, nil
}

// CopyMount returns a detached copy of one of the process's mounts, without those below it.
func (p Process) CopyMount(path string) (mount *os.File, _ error) {
	namespace, err := os.Open(p.file("ns/mnt"))
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	err = <-thread.Go(func() error {
		// A thread that shares its root with others cannot enter.
		if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)); err != nil {
			return fmt.Errorf("enter the container's mount namespace: %w", err)
		}
		fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
		if err != nil {
			return &os.PathError{Op: "open_tree", Path: path, Err: err}
		}
		mount = os.NewFile(uintptr(fd), path)
		return nil
	})
	return mount, err
}
