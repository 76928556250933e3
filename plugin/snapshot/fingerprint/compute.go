package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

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
	// Uncompared are the names of parts that do not count.
	Uncompared []string

	Pod                    Pod
	Container, ImageDigest string
	Request                settings.Pod
	Settings               settings.Container
	Lifecycle              LifecycleSpec
	Node                   Node
}

// Compute returns the container's fingerprint, and the names of the parts that no other pod can match.
func Compute(in Input) (f Fingerprint, perPod []string, err error) {
	b := &builder{pod: in.Pod, parts: Fingerprint{}, serviceAccount: in.Pod.ServiceAccount}
	add(b, "namespace", in.Pod.Namespace)
	add(b, Image, in.ImageDigest)
	add(b, "stdin", in.Stdin)
	add(b, "architecture", in.Node.Architecture)
	add(b, "page size", in.Node.PageSize)
	add(b, "cgroup version", in.Node.CgroupVersion)
	addAutomatic(b, "container name", in.Container)
	addAutomatic(b, settings.AnnotationContainers, in.Settings)
	addAutomatic(b, settings.AnnotationRevision, in.Request.Revision)
	addAutomatic(b, "kubectl.kubernetes.io/restartedAt", in.Request.RestartedAt)

	if part := in.Lifecycle.part(); part != (Part{}) {
		b.parts[lifecyclePart] = part
	}
	maps.Copy(b.parts, in.Pod.Inputs)
	if in.Pod.Ordinal != "" && !in.Settings.Allows(settings.SharedHostname) {
		addAutomatic(b, Ordinal, in.Pod.Ordinal)
	}

	b.addProcess(in.Spec.Process)
	b.addEnv(in.Spec.Process.Env, in.Settings.ControlDirVariables())
	b.addIsolation(in.Spec, in.PodSysctls)
	b.addLimits(in.Spec.Linux.Resources, in.Node.CPUs)
	b.addMounts(in.Mounts)
	for _, name := range in.Uncompared {
		delete(b.parts, name)
	}
	add(b, "service account", b.serviceAccount)

	scope := Scope{PerPodEnv: in.Settings.PerPodEnv}
	for _, name := range slices.Sorted(maps.Keys(b.parts)) {
		if scope.Counts(name, b.parts[name]) && (slices.Contains(b.perPod, name) || slices.Contains(in.Pod.Derived, name)) {
			perPod = append(perPod, name)
		}
	}
	return b.parts, perPod, b.err
}

type builder struct {
	pod            Pod
	parts          Fingerprint
	perPod         []string
	serviceAccount string
	err            error
}

func add[T any](b *builder, name string, value T) {
	encoded, err := json.Marshal(value)
	b.fail(err)
	b.parts[name] = Part{Digest: digest(encoded)}
}

func addAutomatic[T any](b *builder, name string, value T) {
	add(b, name, value)
	b.parts[name] = Part{Digest: b.parts[name].Digest, AutomaticOnly: true}
}

// AutomaticPart makes a part that counts only for automatic snapshots.
func AutomaticPart(data []byte) Part { return Part{Digest: digest(data), AutomaticOnly: true} }

// addText keeps every byte: JSON would make all text that is not UTF-8 look alike.
func (b *builder) addText(name string, texts ...string) {
	text := strings.Join(texts, "\x00")
	b.parts[name] = Part{Digest: digest([]byte(text))}
	b.checkPerPod(name, text)
}

func (b *builder) checkPerPod(name, text string) {
	if b.pod.showsIn(text) {
		b.perPod = append(b.perPod, name)
	}
}

func (b *builder) fail(err error) { b.err = errors.Join(b.err, err) }

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func sorted(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
