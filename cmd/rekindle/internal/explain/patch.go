package explain

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// A patch is a strategic merge patch of a pod template, while it is put together.
type patch struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Spec struct {
		RuntimeClassName   string            `json:"runtimeClassName,omitempty"`
		EnableServiceLinks *bool             `json:"enableServiceLinks,omitempty"`
		InitContainers     []*containerPatch `json:"initContainers,omitempty"`
		Containers         []*containerPatch `json:"containers,omitempty"`
	} `json:"spec,omitzero"`

	// settings are to replace the annotation. They begin as the pod has them.
	settings []settings.Container
	changed  bool
}

type containerPatch struct {
	Name           string     `json:"name"`
	StartupProbe   probePatch `json:"startupProbe,omitzero"`
	ReadinessProbe probePatch `json:"readinessProbe,omitzero"`
}

type probePatch struct {
	InitialDelaySeconds *int64 `json:"initialDelaySeconds,omitempty"`
	PeriodSeconds       int64  `json:"periodSeconds,omitempty"`
	SuccessThreshold    int64  `json:"successThreshold,omitempty"`
	FailureThreshold    int64  `json:"failureThreshold,omitempty"`
}

func (p *patch) annotate(key, value string) {
	if p.Metadata.Annotations == nil {
		p.Metadata.Annotations = map[string]string{}
	}
	p.Metadata.Annotations[key] = value
}

func (p *patch) settingsOf(c selected) *settings.Container {
	p.changed = true
	at := slices.IndexFunc(p.settings, func(s settings.Container) bool { return s.Name == c.Name })
	if at < 0 {
		at = len(p.settings)
		p.settings = append(p.settings, settings.Container{Name: c.Name})
	}
	return &p.settings[at]
}

// vouch repeats what a list has from the ClusterLifecycle, because the pod's own replaces that.
func (p *patch) vouch(c selected, v settings.Vouch) {
	own := p.settingsOf(c)
	whole := own.Over(c.choice.Written).With(v)
	switch {
	case v.Allow != "":
		own.Allow = whole.Allow
	case v.IgnoreVolume != "":
		own.IgnoreVolumes = whole.IgnoreVolumes
	default:
		own.PerPodEnv = whole.PerPodEnv
	}
}

func (p *patch) container(c podspec.Container) *containerPatch {
	list := &p.Spec.Containers
	if c.IsSidecar() {
		list = &p.Spec.InitContainers
	}
	at := slices.IndexFunc(*list, func(other *containerPatch) bool { return other.Name == c.Name })
	if at < 0 {
		at = len(*list)
		*list = append(*list, &containerPatch{Name: c.Name})
	}
	return (*list)[at]
}

// patchOf returns nil if there is nothing to change. The pod's annotations have been parsed before.
func patchOf(w workload.Workload, changes []Change) *patch {
	if len(changes) == 0 {
		return nil
	}
	request, _ := settings.Parse(w.Template.Annotations)
	p := &patch{settings: request.Containers}
	for _, change := range changes {
		change.apply(p)
	}
	if p.changed {
		p.annotate(settings.AnnotationContainers, settings.Format(p.settings))
	}
	return p
}

// text is the patch for the whole object, in YAML. It is "" for none.
func (p *patch) text(kind workload.Kind) string {
	if p == nil {
		return ""
	}
	path := []string{"spec", "template"}
	switch kind {
	case workload.Pod:
		path = nil
	case workload.CronJob:
		path = []string{"spec", "jobTemplate", "spec", "template"}
	}
	nested, _ := json.Marshal(p) // plain data always encodes, here and below
	for _, key := range slices.Backward(path) {
		nested, _ = json.Marshal(map[string]json.RawMessage{key: nested})
	}
	text, _ := yaml.JSONToYAML(nested)
	return string(text)
}

// applied returns the workload as the patch would leave it.
func (p *patch) applied(w workload.Workload) (workload.Workload, error) {
	if p == nil {
		return w, nil
	}
	before, _ := json.Marshal(w.Template) // plain data always encodes
	change, _ := json.Marshal(p)
	after, err := strategicpatch.StrategicMergePatch(before, change, corev1.PodTemplateSpec{})
	if err != nil {
		return w, err
	}
	w.Template = &corev1.PodTemplateSpec{}
	return w, json.Unmarshal(after, w.Template)
}
