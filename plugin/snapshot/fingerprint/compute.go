package fingerprint

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

// Input is all that the node knows of a container before it starts.
type Input struct {
	// Spec is final: nothing may change it afterwards.
	Spec   *specs.Spec
	Mounts mounts.List
	// PodSysctls are set on the sandbox, and so are not in Spec.
	PodSysctls map[string]string
	Stdin      bool
	// Uncompared are the parts that are left out.
	Uncompared []ID

	Pod                    Pod
	Container, ImageDigest string
	Request                settings.Pod
	Settings               settings.Container
	Lifecycle              LifecycleSpec
	Node                   Node
	GPUs                   gpu.Node
}

// Pod is the pod that a container belongs to.
type Pod struct {
	Name        string       `json:"name"`
	Namespace   string       `json:"namespace"`
	UID         string       `json:"uid"`
	IPs         []netip.Addr `json:"ips,omitempty"`
	HostNetwork bool         `json:"hostNetwork,omitempty"`

	// Ordinal tells the pod from its replicas, if it has a name that lasts.
	Ordinal string `json:"ordinal,omitempty"`

	// Declared is set if the API server's pod was at hand. The fields below come from it.
	Declared       bool   `json:"declared,omitempty"`
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// SharesCPUs is set if kubelet would not give the container CPUs of its own.
	SharesCPUs bool `json:"sharesCPUs,omitempty"`
	// Derived lists the parts that the pod's spec makes from its name, UID or IP.
	Derived []ID `json:"derived,omitempty"`
	// Inputs are parts that only the pod's spec shows.
	Inputs Fingerprint `json:"inputs,omitempty"`
}

// Compute returns the container's fingerprint, and the parts that no other pod can match.
func Compute(in Input) (f Fingerprint, perPod []ID, err error) {
	b := &builder{pod: in.Pod, parts: Fingerprint{}, serviceAccount: in.Pod.ServiceAccount}
	add(b, "namespace", in.Pod.Namespace)
	add(b, Image, in.ImageDigest)
	add(b, "stdin", in.Stdin)
	add(b, "architecture", in.Node.Architecture)
	add(b, "page-size", in.Node.PageSize)
	add(b, "cgroup-version", in.Node.CgroupVersion)
	b.parts["container-name"] = AutomaticPart(in.Container)
	b.parts[Settings] = AutomaticPart(counted(in.Settings))
	b.parts["revision"] = AutomaticPart(in.Request.Revision)
	b.parts[restartedAt] = AutomaticPart(in.Request.RestartedAt)
	if part := in.Lifecycle.part(); part != (Part{}) {
		b.parts[lifecycle] = part
	}
	maps.Copy(b.parts, in.Pod.Inputs)
	if in.Pod.Ordinal != "" && !in.Settings.Allows(settings.SharedHostname) {
		b.parts[Ordinal] = AutomaticPart(in.Pod.Ordinal)
	}

	b.addProcess(in.Spec.Process)
	b.addEnv(in.Spec.Process.Env, in.Settings.ControlDirVariables())
	b.addIsolation(in.Spec, in.PodSysctls)
	b.addDevices(in.Spec)
	b.addGPUs(in.Spec, in.GPUs, in.Settings.GPU == settings.GPUCheckpoint)
	b.addLimits(in.Spec.Linux.Resources)
	b.addCPUs(in.Spec.Linux.Resources, in.Node.CPUs)
	b.addMounts(in.Mounts)
	for _, id := range in.Uncompared {
		delete(b.parts, id)
	}
	add(b, "service-account", b.serviceAccount)

	scope := Scope{PerPodEnv: in.Settings.PerPodEnv}
	for _, id := range sorted(slices.Concat(b.perPod, in.Pod.Derived)) {
		if part, present := b.parts[id]; present && scope.counts(id, part) {
			perPod = append(perPod, id)
		}
	}
	return b.parts, perPod, b.err
}

type builder struct {
	pod            Pod
	parts          Fingerprint
	perPod         []ID
	serviceAccount string
	err            error
}

func add[T any](b *builder, id ID, value T) { b.parts[id] = Part{Digest: digestJSON(value)} }

// AutomaticPart makes a part that counts only for automatic snapshots, from the JSON of value.
func AutomaticPart[T any](value T) Part { return Part{Digest: digestJSON(value), AutomaticOnly: true} }

// addText keeps every byte: JSON would make all text that is not UTF-8 look alike.
func (b *builder) addText(id ID, texts ...string) {
	text := strings.Join(texts, "\x00")
	b.parts[id] = Part{Digest: digest([]byte(text))}
	b.checkPerPod(id, text)
}

// checkPerPod finds what the pod's spec does not show to be the pod's own: its UID, and the
// time that kubelet adds to its annotations, and so to a downward volume.
func (b *builder) checkPerPod(id ID, text string) {
	hasUID := b.pod.UID != "" && strings.Contains(text, b.pod.UID)
	if hasUID || strings.Contains(text, "kubernetes.io/config.seen=") {
		b.perPod = append(b.perPod, id)
	}
}

func (b *builder) fail(err error) { b.err = errors.Join(b.err, err) }

func digestJSON[T any](value T) string {
	encoded, _ := json.Marshal(value) // specs and settings are plain data, which always encodes
	return digest(encoded)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func sorted[T cmp.Ordered](items []T) []T { return slices.Compact(slices.Sorted(slices.Values(items))) }
