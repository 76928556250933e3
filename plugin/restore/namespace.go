package restore

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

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
	var names unix.Utsname
	if err := inNamespace(path, specs.UTSNamespace, func() error { return unix.Uname(&names) }); err != nil {
		return "", "", fmt.Errorf("read the pod's hostname: %w", err)
	}
	return unix.ByteSliceToString(names.Nodename[:]), unix.ByteSliceToString(names.Domainname[:]), nil
}

// inNamespace runs work in a UTS or IPC namespace, and leaves the thread where it was.
func inNamespace(path string, kind specs.LinuxNamespaceType, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := os.Open("/proc/thread-self/ns/" + string(kind))
	if err != nil {
		return err
	}
	defer own.Close()
	other, err := os.Open(path)
	if err != nil {
		return err
	}
	defer other.Close()
	if err := unix.Setns(int(other.Fd()), 0); err != nil {
		return err
	}
	return errors.Join(work(), unix.Setns(int(own.Fd()), 0))
}

// sandboxProc returns a file in the sandbox's /proc/PID, by way of which containerd joins its namespaces.
func (c *creation) sandboxProc(name string) string {
	return filepath.Join(joinedPath(c.Spec, specs.IPCNamespace), "..", "..", name)
}

// linkLocalAddr returns the pod's IPv6 link-local address, if it has one.
func (c *creation) linkLocalAddr() netip.Addr {
	table, _ := os.ReadFile(c.sandboxProc("net/if_inet6")) // missing where IPv6 is off
	for line := range strings.Lines(string(table)) {
		var bytes []byte
		_, _ = fmt.Sscanf(line, "%x", &bytes) // the kernel's format
		if addr, _ := netip.AddrFromSlice(bytes); addr.IsLinkLocalUnicast() {
			return addr
		}
	}
	return netip.Addr{}
}
