package fingerprint

import (
	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// countedSettings are those that an automatic snapshot must have been taken under. The JSON of this struct is
// hashed, so its names and order never change. A new setting that counts goes last, and is left out at its default.
type countedSettings struct {
	Name                     string                 `json:"name,omitempty"`
	Probe                    *hooks.Probe           `json:"checkpointReadinessProbe,omitempty"`
	Lifecycle                settings.Lifecycle     `json:"lifecycle,omitzero"`
	OnRestoreFailure         settings.FailurePolicy `json:"onRestoreFailure,omitempty"`
	Memory                   settings.Memory        `json:"memory,omitempty"`
	PerPodEnv                []string               `json:"perPodEnv,omitempty"`
	Allow                    []settings.Allowance   `json:"allow,omitempty"`
	IgnoreVolumes            []string               `json:"ignoreVolumes,omitempty"`
	MaxAge                   settings.Duration      `json:"maxAge,omitempty"`
	CheckpointTimeoutSeconds int32                  `json:"checkpointTimeoutSeconds,omitempty"`
	RestoreTimeoutSeconds    int32                  `json:"restoreTimeoutSeconds,omitempty"`
	GPU                      settings.GPU           `json:"gpu,omitempty"`
}

func counted(s settings.Container) countedSettings {
	return countedSettings{
		Name: s.Name, Probe: s.Probe, Lifecycle: s.Lifecycle, OnRestoreFailure: s.OnRestoreFailure, Memory: s.Memory,
		PerPodEnv: s.PerPodEnv, Allow: s.Allow, IgnoreVolumes: s.IgnoreVolumes, MaxAge: s.MaxAge,
		CheckpointTimeoutSeconds: s.CheckpointTimeoutSeconds, RestoreTimeoutSeconds: s.RestoreTimeoutSeconds, GPU: s.GPU,
	}
}

const lifecycle ID = "lifecycle"

// LifecycleSpec is the JSON of a ClusterLifecycle's spec.
type LifecycleSpec string

// part is zero for a spec that sets nothing, so that installing the empty default retires no snapshot.
func (s LifecycleSpec) part() Part {
	if s == "" || s == "{}" {
		return Part{}
	}
	return Part{Digest: digest([]byte(s)), AutomaticOnly: true}
}

// Equal reports whether both specs give the same fingerprint.
func (s LifecycleSpec) Equal(other LifecycleSpec) bool { return s.part() == other.part() }

// HasLifecycle reports whether the fingerprint was taken under that spec.
func (f Fingerprint) HasLifecycle(spec LifecycleSpec) bool { return f[lifecycle] == spec.part() }
