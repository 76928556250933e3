package restore

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

func hasNamespace(spec *specs.Spec, kind specs.LinuxNamespaceType) bool {
	return slices.ContainsFunc(spec.Linux.Namespaces, func(ns specs.LinuxNamespace) bool { return ns.Type == kind })
}

// joinedPath returns the path of the namespace that the container joins, or "" if it joins none of that kind.
func joinedPath(spec *specs.Spec, kind specs.LinuxNamespaceType) string {
	for _, ns := range spec.Linux.Namespaces {
		if ns.Type == kind {
			return ns.Path
		}
	}
	return ""
}

// onNode reports whether the container joins the node's own namespace of a kind.
func onNode(spec *specs.Spec, kind specs.LinuxNamespaceType) bool {
	joined, joinedErr := os.Stat(joinedPath(spec, kind))
	own, ownErr := os.Stat("/proc/self/ns/" + string(kind))
	return joinedErr == nil && ownErr == nil && os.SameFile(joined, own)
}

// hostnames returns the names that a cold container would see.
func hostnames(spec *specs.Spec) (hostname, domainname string, err error) {
	path := joinedPath(spec, specs.UTSNamespace)
	if path == "" {
		return spec.Hostname, spec.Domainname, nil
	}
	ns, err := os.Open(path)
	if err != nil {
		return "", "", err
	}
	defer ns.Close()
	var names unix.Utsname
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		done <- unameIn(ns, &names)
	}()
	if err := <-done; err != nil {
		return "", "", fmt.Errorf("read the pod's hostname: %w", err)
	}
	return unix.ByteSliceToString(names.Nodename[:]), unix.ByteSliceToString(names.Domainname[:]), nil
}

// unameIn leaves the thread where it was. Ending it would not do, because it may be the main one.
func unameIn(ns *os.File, names *unix.Utsname) error {
	own, err := os.Open("/proc/thread-self/ns/uts")
	if err != nil {
		return err
	}
	defer own.Close()
	if err := unix.Setns(int(ns.Fd()), unix.CLONE_NEWUTS); err != nil {
		return err
	}
	return errors.Join(unix.Uname(names), unix.Setns(int(own.Fd()), unix.CLONE_NEWUTS))
}
