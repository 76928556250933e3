package machine

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/test/internal/supervisor"
)

const namespaces = unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC

// privateFolders start empty, on the work directory's disk.
var privateFolders = []string{"/var/lib", "/var/log"}

// overlaidFolders start as the host's, and take what is configured and installed.
var overlaidFolders = []string{"/etc", "/opt", "/usr/local/bin"}

// hostWideSysctls are set by kubelet, and no namespace confines them.
var hostWideSysctls = []string{
	"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
	"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
}

func (m Machine) runInit() error {
	reporter := inherited(0)
	listener, err := m.boot()
	if err != nil {
		fmt.Fprint(reporter, err)
		return err
	}
	fmt.Fprint(reporter, readyWord)
	reporter.Close()
	return supervisor.Serve(listener)
}

func (m Machine) boot() (net.Listener, error) {
	for _, step := range []func() error{
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error { return mount("proc", "/proc", "proc", 0, "") },
		func() error { return mount("tmpfs", "/run", "tmpfs", 0, "mode=755") },
		func() error { return os.Symlink(m.Dir, insideLink) },
		m.overlayFolders,
		m.maskSysctls,
		m.bindPrivateFolders,
		// Kubelet needs shared mounts. Having been private, they have no peers on the host.
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") },
		func() error { return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return net.Listen("unix", ControlSocket)
}

func (m Machine) overlayFolders() error {
	for _, folder := range overlaidFolders {
		upper := filepath.Join(m.Dir, folder)
		if err := os.MkdirAll(upper, 0o755); err != nil {
			return err
		}
		if err := os.Mkdir(upper+"-work", 0o755); err != nil {
			return err
		}
		options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%[2]s-work", folder, upper)
		if err := mount("overlay", folder, "overlay", 0, options); err != nil {
			return fmt.Errorf("%w (REKINDLE_CACHE must be outside of it, on a filesystem that overlayfs can write to)", err)
		}
	}
	return nil
}

func (m Machine) maskSysctls() error {
	for _, name := range hostWideSysctls {
		sysctl := filepath.Join("/proc/sys", name)
		value, err := os.ReadFile(sysctl)
		if err != nil {
			return err
		}
		standIn := filepath.Join("/run", "sysctl-"+filepath.Base(name))
		if err := os.WriteFile(standIn, value, 0o600); err != nil {
			return err
		}
		if err := mount(standIn, sysctl, "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	return nil
}

func (m Machine) bindPrivateFolders() error {
	for _, folder := range privateFolders {
		source := filepath.Join(m.Dir, folder)
		if err := os.MkdirAll(source, 0o755); err != nil {
			return err
		}
		if err := mount(source, folder, "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	return nil
}

// checkVisible refuses a path of the host that a machine's own folders cover.
func checkVisible(path string) error {
	for _, folder := range append([]string{"/run"}, privateFolders...) {
		if strings.HasPrefix(path+"/", folder+"/") {
			return fmt.Errorf("cannot work in %s: the environment has a %s of its own", path, folder)
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}
