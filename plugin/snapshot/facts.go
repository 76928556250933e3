package snapshot

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Facts are fixed when a container is created. The daemon has them from the pod, and the runtime adds those of the OCI spec.
type Facts struct {
	// Declared is set if the pod's spec was at hand. Unseen is set if there is an API server, and it was not.
	Declared bool `json:"declared,omitempty"`
	Unseen   bool `json:"unseen,omitempty"`
	// FromKubelet is set for a container that has a pod's spec, whether or not that was at hand.
	FromKubelet bool `json:"fromKubelet,omitempty"`
	// NamespaceUID is empty where the node may not watch namespaces. Static pods need no namespace.
	NamespaceUID     string    `json:"namespaceUID,omitempty"`
	NamespaceCreated time.Time `json:"namespaceCreated,omitzero"`
	Static           bool      `json:"static,omitempty"`
	// Unconfirmed is set if the API server has not just told which snapshots are revoked.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Workload and Outline are as in [Manifest].
	Workload string `json:"workload,omitempty"`
	Outline  string `json:"outline,omitempty"`

	// Probed is set if there is a readiness or a startup probe.
	Probed    bool `json:"probed,omitempty"`
	PostStart bool `json:"postStart,omitempty"`
	Job       bool `json:"job,omitempty"`
	// Bake is set in a pod that runs only to be captured. It is never told to begin its work.
	Bake bool `json:"bake,omitempty"`
	// ProbedElsewhere is set if each of those probes asks another host than the pod.
	ProbedElsewhere bool `json:"probedElsewhere,omitempty"`
	// Hostname is the one that the container finds. Only the runtime knows it.
	Hostname string `json:"hostname,omitempty"`
	// Stdin is set if a client can attach, and type.
	Stdin bool `json:"stdin,omitempty"`
	// OwnCommands are those of its probes and its postStart hook.
	OwnCommands []Command `json:"ownCommands,omitempty"`
	// Restarted is set if the pod has had a container of this name before.
	Restarted bool `json:"restarted,omitempty"`
	// Neighbours is set if the pod has other containers that run beside this one.
	Neighbours bool        `json:"neighbours,omitempty"`
	Volumes    []PodVolume `json:"volumes,omitempty"`
	// PerPod names the parts of the fingerprint that no other pod can match.
	PerPod []fingerprint.ID `json:"perPod,omitempty"`
	// These are for a pod that keeps its state. Downward names the variables that are made from the pod's own fields
	// and limits. WrittenCommand is the command before any variable is put into it.
	Downward       []string `json:"downward,omitempty"`
	WrittenCommand Command  `json:"writtenCommand,omitempty"`

	UserNamespace bool `json:"userNamespace,omitempty"`
	HostPID       bool `json:"hostPID,omitempty"`
	HostNetwork   bool `json:"hostNetwork,omitempty"`
	// GPUs are the names of such resources.
	GPUs []string `json:"gpus,omitempty"`
	// Equipped is set for a container with devices or their hooks, which each clone gets anew.
	Equipped bool `json:"equipped,omitempty"`
	// InjectedGPU is set if a GPU comes by another way than the OCI spec.
	InjectedGPU bool `json:"injectedGPU,omitempty"`
	// UnrunHooks are the kinds of its OCI hooks that a clone would not get.
	UnrunHooks []string `json:"unrunHooks,omitempty"`
	// RuncFlags are those of the create that a restore has no counterpart for.
	RuncFlags []string `json:"runcFlags,omitempty"`
	Confinement
}

// Confinement says what AppArmor, SELinux and seccomp mean for a container's clones.
type Confinement struct {
	// SELinuxEnforces is the node's mode, and SELinuxLabels is set if the spec has a label for the process or its mounts.
	SELinuxEnforces bool `json:"selinuxEnforces,omitempty"`
	SELinuxLabels   bool `json:"selinuxLabels,omitempty"`
	// StackedProfile is set if the node would stack a clone's AppArmor profile on "unconfined".
	StackedProfile bool `json:"stackedProfile,omitempty"`
	// SeccompAgent is set if the seccomp profile has a listenerPath.
	SeccompAgent bool `json:"seccompAgent,omitempty"`
}

// PodVolume is one of the pod's volumes, as the container's spec uses it.
type PodVolume struct {
	Name string `json:"name"`
	// Path is where it is mounted, or where its device appears.
	Path    string `json:"path"`
	SubPath string `json:"subPath,omitempty"`
	// Block is set for a raw device, and ReadOnly for a mount that the container cannot write to.
	Block    bool `json:"block,omitempty"`
	ReadOnly bool `json:"readOnly,omitempty"`
	// PerPod is set for a volume that a driver makes anew for each pod.
	PerPod bool `json:"perPod,omitempty"`
	// Writers are the other containers that can write to it while this one runs.
	Writers []string `json:"writers,omitempty"`
}

// VolumeAt describes a mount. Where the pod's spec does not, its path stands for its name.
func (f Facts) VolumeAt(destination string) PodVolume {
	destination = path.Clean(destination)
	for _, v := range f.Volumes {
		if v.Path == destination {
			return v
		}
	}
	return PodVolume{Name: destination, Path: destination}
}

// HasVolumeAt reports whether the pod's spec has a volume for a mount.
func (f Facts) HasVolumeAt(destination string) bool {
	return slices.ContainsFunc(f.Volumes, func(v PodVolume) bool { return v.Path == path.Clean(destination) })
}

// Command stands for a command line, which may hold secrets.
type Command string

// CommandOf returns the digest of argv.
func CommandOf(argv []string) Command {
	return Command(fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", argv))))
}
