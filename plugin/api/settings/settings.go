package settings

import (
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
)

// ControlDir is the directory that every opted-in container shares with Rekindle.
const ControlDir = "/snapshot-control"

// PagesMountPoint is where every selected container has the files that its memory may be mapped from.
const PagesMountPoint = "/.rekindle"

// IdentityFile tells a restored process which pod it is in.
const IdentityFile = ControlDir + "/identity.json"

// Container says how one container is captured and restored. A field that is zero is unset.
// Methods other than Resolve expect settings that [Container.Resolve] returned.
type Container struct {
	Name             string        `json:"name,omitempty"`
	Probe            *hooks.Probe  `json:"checkpointReadinessProbe,omitempty"`
	Lifecycle        Lifecycle     `json:"lifecycle,omitzero"`
	OnRestoreFailure FailurePolicy `json:"onRestoreFailure,omitempty"`
	Memory           Memory        `json:"memory,omitempty"`
	// GPU is "" in place of GPUClosed once the settings are resolved.
	GPU GPU `json:"gpu,omitempty"`
	// PerPodEnv names the variables that the application reads again after a restore, sorted.
	PerPodEnv []string `json:"perPodEnv,omitempty"`
	// Allow and IgnoreVolumes are what the user vouches for, sorted. A volume goes by its name or its mount's path.
	Allow         []Allowance `json:"allow,omitempty"`
	IgnoreVolumes []string    `json:"ignoreVolumes,omitempty"`
	// MaxAge is the age at which an automatic snapshot is replaced. Zero is no limit.
	MaxAge                   Duration `json:"maxAge,omitempty"`
	CheckpointTimeoutSeconds int32    `json:"checkpointTimeoutSeconds,omitempty"`
	RestoreTimeoutSeconds    int32    `json:"restoreTimeoutSeconds,omitempty"`
}

// Lifecycle holds the actions around a capture and after a restore.
type Lifecycle struct {
	PreCheckpoint  *hooks.Action `json:"preCheckpoint,omitempty"`
	PostCheckpoint *hooks.Action `json:"postCheckpoint,omitempty"`
	PostRestore    *hooks.Action `json:"postRestore,omitempty"`
}

// FailurePolicy says what follows a restore that failed.
type FailurePolicy string

const (
	// ColdStart starts the container as if there were no snapshot.
	ColdStart FailurePolicy = "ColdStart"
	// Fail fails the container's start.
	Fail FailurePolicy = "Fail"
)

// Memory says how a restore brings memory back.
type Memory string

const (
	// MemoryAuto maps large regions wherever that can be kept exact, and copies the rest.
	MemoryAuto Memory = "Auto"
	// MemoryCopy copies every page.
	MemoryCopy Memory = "Copy"
	// MemoryMap means MemoryAuto.
	MemoryMap Memory = "Map"
)

// GPU says what a capture does about a GPU.
type GPU string

const (
	// GPUClosed captures only processes that have none open.
	GPUClosed GPU = "Closed"
	// GPUCheckpoint has NVIDIA's driver save its state.
	GPUCheckpoint GPU = "Checkpoint"
)

// ProbeFile returns the path of a file probe, and "" for any other.
func (s Container) ProbeFile() string {
	if s.Probe == nil || s.Probe.File == nil {
		return ""
	}
	return s.Probe.File.Path
}

// RestoreActions returns what to run after a restore, in order.
func (s Container) RestoreActions() []hooks.Action {
	var actions []hooks.Action
	preset := s.preset()
	if preset.release != nil {
		actions = append(actions, *preset.release)
	}
	if own := s.Lifecycle.PostRestore; own != nil && !preset.implies(own) {
		actions = append(actions, *own)
	}
	return actions
}

// RestoreFailedFile returns the file that tells the application of a failed restore, or "" if it looks for none.
func (s Container) RestoreFailedFile() string { return s.preset().failedFile }

// ActionFiles returns every path that an action may create, sorted.
func (s Container) ActionFiles() []string {
	paths := []string{actionFile(s.preset().release), s.RestoreFailedFile()}
	for _, slot := range s.Lifecycle.slots() {
		paths = append(paths, actionFile(*slot.action))
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	slices.Sort(paths)
	return slices.Compact(paths)
}

// CheckpointTimeout is how long a capture may take.
func (s Container) CheckpointTimeout() time.Duration {
	return time.Duration(s.CheckpointTimeoutSeconds) * time.Second
}

// RestoreTimeout is how long the download, the restore and postRestore may take together.
func (s Container) RestoreTimeout() time.Duration {
	return time.Duration(s.RestoreTimeoutSeconds) * time.Second
}

func actionFile(a *hooks.Action) string {
	if a == nil || a.File == nil {
		return ""
	}
	return a.File.Path
}

// actionSlot is one field of a Lifecycle, with the name that errors give it.
type actionSlot struct {
	field  string
	action **hooks.Action
}

func (l *Lifecycle) slots() []actionSlot {
	return []actionSlot{
		{preCheckpointField, &l.PreCheckpoint},
		{"lifecycle.postCheckpoint", &l.PostCheckpoint},
		{"lifecycle.postRestore", &l.PostRestore},
	}
}
