package fingerprint

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func (b *builder) addProcess(process *specs.Process) {
	b.addText(Command, process.Args...)
	b.addText("working-directory", process.Cwd)
	add(b, "terminal", process.Terminal)
	add(b, "group-list", sorted(process.User.AdditionalGids))
	add(b, "user", specs.User{UID: process.User.UID, GID: process.User.GID, Umask: process.User.Umask})
	caps := cmp.Or(process.Capabilities, &specs.LinuxCapabilities{})
	add(b, "capability-set", [][]string{
		sorted(caps.Bounding), sorted(caps.Effective), sorted(caps.Inheritable), sorted(caps.Permitted), sorted(caps.Ambient),
	})
	add(b, "no-new-privileges", process.NoNewPrivileges)
	byType := func(a, b specs.POSIXRlimit) int { return cmp.Compare(a.Type, b.Type) }
	add(b, "rlimit-list", slices.SortedFunc(slices.Values(process.Rlimits), byType))
	add(b, "apparmor-profile", process.ApparmorProfile)
	// A label is user:role:type:level, and each pod has a level of its own.
	label := strings.SplitN(process.SelinuxLabel, ":", 4)
	add(b, "selinux-label", label[:min(len(label), 3)])
	add(b, "scheduling-policy", specs.Process{Scheduler: process.Scheduler, IOPriority: process.IOPriority})
}

func (b *builder) addIsolation(spec *specs.Spec, podSysctls map[string]string) {
	linux := spec.Linux
	add(b, "seccomp-profile", linux.Seccomp)
	add(b, "read-only-root", spec.Root.Readonly)
	add(b, "masked-path-list", [][]string{sorted(linux.MaskedPaths), sorted(linux.ReadonlyPaths)})
	add(b, "sysctl-list", []map[string]string{linux.Sysctl, podSysctls})
	for _, ns := range linux.Namespaces {
		sharing, err := sharingOf(ns)
		b.fail(err)
		add(b, "sharing:"+ID(ns.Type), sharing)
	}

	// A confinement that is overlooked could be shed by a restore, so the rest counts too.
	// A field that the OCI spec gains changes this digest only in a container that sets it.
	rest := *linux
	rest.Seccomp = nil
	rest.MaskedPaths = nil
	rest.ReadonlyPaths = nil
	rest.Sysctl = nil
	rest.Devices = nil
	rest.Namespaces = nil
	rest.Resources = nil
	rest.CgroupsPath = ""
	rest.MountLabel = ""
	add(b, "runtime-configuration", rest)
}

// sharingOf looks behind the path, because a container joins even the node's namespaces by way of its sandbox.
func sharingOf(ns specs.LinuxNamespace) (string, error) {
	if ns.Path == "" {
		return "container", nil
	}
	joined, err := os.Stat(ns.Path)
	if err != nil {
		return "", err
	}
	procNames := map[specs.LinuxNamespaceType]string{specs.NetworkNamespace: "net", specs.MountNamespace: "mnt"}
	own, err := os.Stat("/proc/self/ns/" + cmp.Or(procNames[ns.Type], string(ns.Type)))
	if err != nil || os.SameFile(joined, own) {
		return "node", err
	}
	return "pod", nil
}

// addLimits leaves out what follows from requests, such as CPU shares: no process sizes itself by them.
func (b *builder) addLimits(resources *specs.LinuxResources) {
	resources = cmp.Or(resources, &specs.LinuxResources{})
	limits := LimitsOf(resources)
	add(b, "memory-limit", limits.Memory)
	add(b, "cpu-limit", limits.MilliCPU)
	add(b, "process-limit", resources.Pids)
	hugePages := map[string]uint64{}
	for _, limit := range resources.HugepageLimits {
		if limit.Limit > 0 {
			hugePages[limit.Pagesize] = limit.Limit
		}
	}
	add(b, "huge-page-limit", hugePages)
}

// Limits are those that can change while a container runs. Zero is no limit.
type Limits struct{ Memory, MilliCPU int64 }

// LimitsOf reads the limits of a spec.
func LimitsOf(resources *specs.LinuxResources) (limits Limits) {
	if resources == nil {
		return limits
	}
	if memory := resources.Memory; memory != nil && memory.Limit != nil {
		limits.Memory = max(*memory.Limit, 0)
	}
	if cpu := resources.CPU; cpu != nil && cpu.Quota != nil {
		period := uint64(100_000) // the kernel's default
		if cpu.Period != nil && *cpu.Period != 0 {
			period = *cpu.Period
		}
		limits.MilliCPU = max(*cpu.Quota, 0) * 1000 / int64(period)
	}
	return limits
}
