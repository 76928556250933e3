package doctor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/install/internal/host"
	"github.com/rekindle-dev/rekindle/install/versions"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const (
	reinstall      = "run `rekindle install`"
	nameRunc       = "run `rekindle install --runtime PATH` with that of runc"
	nameKubeconfig = "run `rekindle install --set kubeconfig=PATH` with the kubelet's"
)

// Node checks the machine that it runs on. It needs root.
func Node(ctx context.Context) (r Report) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	cfg, err := config.Load(config.Path)
	r.Add("config", checkConfig(cfg, err))
	found, err := host.Connect(ctx, cfg.ContainerdSocket)
	if err == nil {
		defer found.Close()
	}
	criuCheck := checkCRIU(ctx, cfg, found)
	r.Add("criu", criuCheck)
	if criuCheck.Status == Fail {
		r.Add("kernel", Skipped.Because("it takes a working CRIU"))
	} else {
		r.Add("kernel", checkKernel(ctx, cfg))
	}
	r.Add("memory", checkMemory())
	r.Add("network", checkNetwork())
	r.Add("confinement", checkConfinement(ctx, found))
	if err != nil {
		r.Add("containerd", Failed(err, "start containerd with CRI on, or correct containerd_socket in %s", config.Path))
		for _, name := range []string{"runtime", "handler", "nri"} {
			r.Add(name, Skipped.Because("it takes a running containerd"))
		}
	} else {
		r.Add("containerd", checkContainerd(ctx, found))
		r.Add("runtime", checkRuntime(ctx, cfg, found))
		r.Add("handler", checkHandler(ctx, found))
		r.Add("nri", checkNRI(ctx, cfg))
	}
	r.Add("gpu", checkGPU(ctx, found))
	r.Add("store", checkStore(cfg))
	r.Add("registry", checkRegistry(ctx, cfg))
	return r
}

func checkConfig(cfg config.Config, loadErr error) Check {
	_, err := os.Stat(config.Path)
	switch {
	case loadErr != nil:
		return Failed(loadErr, "correct the file, and restart rekindled")
	case errors.Is(err, fs.ErrNotExist):
		return Warning.Because("there is no %s", config.Path).WithFix(reinstall)
	case cfg.Disabled:
		return Suspended.Because("%s turns capture and restore off on this node", config.Path)
	case cfg.Kubeconfig == "":
		return Warning.Because("no kubeconfig is set, so pods get no conditions and the Node no label").WithFix(nameKubeconfig)
	}
	if _, err := os.Stat(cfg.Kubeconfig); err != nil {
		return Warning.Because("the kubeconfig cannot be read: %v", err).WithFix("join the node to its cluster, or " + nameKubeconfig)
	}
	return Pass.Because("%s", config.Path)
}

// checkCRIU takes nil for a containerd that does not run.
func checkCRIU(ctx context.Context, cfg config.Config, containerd *host.Containerd) Check {
	version, err := versions.CRIU.Ask(ctx, "/", cfg.CRIU)
	if err != nil {
		return Failed(err, "install from the bundle, which has its own, or run `rekindle install --criu PATH`")
	}
	if err := criu.CheckTools(ctx); err != nil {
		return Failed(err, "install both")
	}
	if containerd != nil {
		if path, found := containerd.LookPath("criu"); found {
			return Warning.Because("containerd finds %s, and before 2.4 then restores archives that pods name", path).
				WithFix("keep CRIU off containerd's PATH, as the bundle does")
		}
	}
	return Pass.Because("%s at %s", version, cfg.CRIU)
}

func checkKernel(ctx context.Context, cfg config.Config) Check {
	node, err := fingerprint.ReadNode("")
	if err == nil {
		err = versions.CheckKernel()
	}
	if err == nil {
		err = criu.CheckKernel(ctx, cfg.CRIU)
	}
	if err != nil {
		return Failed(err, "use a kernel with CONFIG_CHECKPOINT_RESTORE; `%s check` lists what is missing", cfg.CRIU)
	}
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	if strings.TrimSpace(string(scope)) == "3" {
		return Fail.Because("kernel.yama.ptrace_scope is 3, which forbids ptrace even to root").
			WithFix("set it to 2 or less, and reboot")
	}
	return Pass.Because("%s on %s, with cgroup v%d", node.Kernel, node.Architecture, node.CgroupVersion)
}

func checkContainerd(ctx context.Context, c *host.Containerd) Check {
	if err := versions.Containerd.Check(c.Version); err != nil {
		return Failed(err, "upgrade containerd")
	}
	if dir, err := c.ImageDir(ctx); err == nil && !strings.HasSuffix(dir, ".overlayfs") {
		return Warning.Because("its images are in %s, and only a writable overlay can be captured", dir).
			WithFix("use the overlayfs snapshotter, unless `rekindle explain` shows that pods are captured")
	}
	return Pass.Because("%s at %s", c.Version, c.Socket)
}

func checkRuntime(ctx context.Context, cfg config.Config, c *host.Containerd) Check {
	path, found := c.LookPath(cfg.Runtime)
	if !found {
		return Fail.Because("containerd would not find %q", cfg.Runtime).WithFix(nameRunc)
	}
	version, err := versions.Runc.Ask(ctx, "/", path)
	if errors.Is(err, versions.ErrOtherProgram) {
		return Warning.Because("%s is not runc, so restores are likely to end in cold starts", path).WithFix(nameRunc)
	}
	if err != nil {
		return Failed(err, "repair it, or "+nameRunc)
	}
	return Pass.Because("runc version %s at %s", version, path)
}

func checkHandler(ctx context.Context, c *host.Containerd) Check {
	handlers, err := c.Handlers(ctx)
	if err == nil {
		err = handlers.Check("")
	}
	if err != nil {
		return Failed(err, reinstall)
	}
	if _, found := c.LookPath(handlers.Binary()); !found {
		return Fail.Because("its runtime %s is missing", handlers.Binary()).WithFix(reinstall)
	}
	if handlers.IsDefault() {
		return Pass.Because("%s, as the default", handlers.Binary())
	}
	return Pass.Because("%s", handlers.Binary())
}

func checkNRI(ctx context.Context, cfg config.Config) Check {
	daemon, runs := record.Root(cfg.StateDir).Daemon()
	if !daemon.Connected {
		if _, err := host.Listener(ctx, cfg.NRISocket); err != nil {
			return Fail.Because("containerd does not serve NRI: %v", err).WithFix(reinstall)
		}
	}
	own := exchange.ThisRelease().Version
	switch {
	case !runs:
		return Fail.Because("rekindled does not run").
			WithFix("run `systemctl start rekindled`; `journalctl -u rekindled` says why it stopped")
	case daemon.Awaited != "":
		return Warning.Because("containers start cold until the pod %s has stopped", daemon.Awaited).
			WithFix("wait; if rekindled connected to containerd now, no container could start or stop until then")
	case !daemon.Connected:
		return Fail.Because("rekindled is not connected to containerd").WithFix("see `journalctl -u rekindled` for the cause")
	case daemon.Config != cfg:
		return Warning.Because("rekindled runs with earlier settings").WithFix("run `systemctl restart rekindled`")
	case daemon.Version != own:
		return Warning.Because("rekindled is %s, and this command %s", daemon.Version, own).
			WithFix("run `rekindle install` from the release that the node should have")
	}
	return Pass.Because("rekindled %s is connected", daemon.Version)
}

func checkStore(cfg config.Config) Check {
	snapshots := store.Store(cfg.StoreDir)
	all, err := snapshots.All()
	if err == nil {
		err = snapshots.CheckWritable()
	}
	if err != nil {
		return Failed(err, "make store_dir a directory on a disk that can be written to, and that has hard links")
	}
	if info, err := os.Stat(cfg.StoreDir); err == nil && info.Mode().Perm()&0o022 != 0 {
		return Fail.Because("users other than root can write to %s", cfg.StoreDir).WithFix("run `chmod 700 %s`", cfg.StoreDir)
	}
	const smallSnapshot = 64 << 20
	if err := snapshots.CheckRoom(store.QuotaOf(cfg), smallSnapshot); err != nil {
		problem, fix, _ := strings.Cut(err.Error(), "; ")
		return Warning.Because("%s", problem).WithFix("%s", fix)
	}
	for _, s := range all {
		if trouble := s.Trouble(); trouble != nil {
			return Warning.Because("%v", trouble).WithFix("see `rekindle snapshots`; `rekindle rm %s` removes it", s.ID)
		}
	}
	return Pass.Because("%d snapshots take %d of %d MiB in %s", len(all), store.Usage(all)>>20, cfg.StoreQuotaMiB, cfg.StoreDir)
}

// checkNetwork only warns, because restores and named snapshots need none of this.
func checkNetwork() Check {
	support := network.Check()
	if support.Watch != nil {
		return Warning.Because("an automatic snapshot needs allow: [Connections] or a postRestore action: %v", support.Watch).
			WithFix("use a kernel with CONFIG_NF_TABLES and CONFIG_NF_TABLES_INET, and their modules")
	}
	if support.Hold != nil {
		return Warning.Because("a server gets no automatic snapshot if a client comes before its capture: %v", support.Hold).
			WithFix("use a kernel with CONFIG_NETFILTER_NETLINK_QUEUE, CONFIG_NFT_SOCKET and CONFIG_NFT_QUEUE, and their modules")
	}
	return Pass.Because("nftables can watch a pod's connections, and hold its first clients")
}

// checkRegistry never fails, because a node works without its registry, and must keep taking pods.
func checkRegistry(ctx context.Context, cfg config.Config) Check {
	if cfg.Registry == "" {
		return Skipped.Because("there is none, so snapshots stay on this node")
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	session, err := (&registry.Client{Config: cfg}).Open()
	if err != nil {
		return Warning.Because("%v", err).WithFix("put keys, config.json and ca.crt into %s", cfg.RegistryDir)
	}
	last, err := session.LastSweep(ctx)
	if err != nil {
		return Warning.Because("%s cannot be read: %v", cfg.Registry, err).
			WithFix("check that it is up, and config.json and ca.crt in %s", cfg.RegistryDir)
	}
	if last.KeyID != "" && !session.HasKey(last.KeyID) {
		return Warning.Because("the last sweep sealed with the key %.16q, which this node does not have", last.KeyID).
			WithFix("give every node the same %s; if that key was retired, wait an hour for the next sweep", cfg.RegistryKeys())
	}
	all, _ := store.Store(cfg.StoreDir).All() // the store's check reports that
	for _, s := range all {
		if state := s.Sharing(cfg.Registry); state.State == snapshot.PushFailed {
			return Warning.Because("%s", state.Message).WithFix("check that the account may push, and that the registry has room")
		} else if state.State == snapshot.PushRefused {
			return Warning.Because("%s", state.Message).WithFix("mend that, and restart rekindled")
		}
	}
	if sealed := cmp.Or(last.SealedKeyID, last.KeyID); sealed != "" && sealed != session.KeyID() {
		return Warning.Because("its snapshots are yet to be sealed with the key %s", session.KeyID()).
			WithFix("wait for a sweep, which begins within 20 minutes, before `rekindle keys retire`")
	}
	return Pass.Because("%s, with the key %s", cfg.Registry, session.KeyID())
}
