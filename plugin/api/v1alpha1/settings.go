package v1alpha1

import "k8s.io/apimachinery/pkg/util/intstr"

// Settings say how a container is captured and restored. They are those of the annotation
// rekindle.dev/containers, in their canonical spelling.
type Settings struct {
	// Says when to capture. Without one, a capture waits for the container to be Ready.
	CheckpointReadinessProbe *Probe `json:"checkpointReadinessProbe,omitempty"`
	// What the application is told around a capture and after a restore.
	Lifecycle *Actions `json:"lifecycle,omitempty"`
	// What follows a restore that failed. The default is ColdStart.
	// +kubebuilder:validation:Enum=ColdStart;Fail
	OnRestoreFailure string `json:"onRestoreFailure,omitempty"`
	// How a restore brings memory back. The default is Auto.
	// +kubebuilder:validation:Enum=Auto;Copy;Map
	Memory string `json:"memory,omitempty"`
	// What a capture does about a GPU. The default is Closed, which needs it unopened. Checkpoint is experimental.
	// +kubebuilder:validation:Enum=Closed;Checkpoint
	GPU string `json:"gpu,omitempty"`
	// The variables that the application reads again after a restore.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=256
	// +optional
	PerPodEnv []string `json:"perPodEnv,omitzero"`
	// What the user vouches for, because Rekindle cannot check it.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:Enum=Connections;PostStart;SharedRandom;SharedHostname
	// +optional
	Allow []string `json:"allow,omitzero"`
	// The pod's volumes whose content the process does not remember, by name or by mount path.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=4096
	// +optional
	IgnoreVolumes []string `json:"ignoreVolumes,omitzero"`
	// The age after which an automatic snapshot is replaced, such as 90m or 7d.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(d|h|m|s|ms))+$')",message="write a duration such as 30m, 24h or 7d"
	MaxAge string `json:"maxAge,omitempty"`
	// The deadline of preCheckpoint, and that of postCheckpoint. The default is 600.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	CheckpointTimeoutSeconds int32 `json:"checkpointTimeoutSeconds,omitempty"`
	// The deadline of a restore with its postRestore. The default is 100.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=115
	RestoreTimeoutSeconds int32 `json:"restoreTimeoutSeconds,omitempty"`
}

// Actions are retried until their deadline, so the application must bear repeats.
type Actions struct {
	// Runs before the freeze. It needs the other two.
	PreCheckpoint *Action `json:"preCheckpoint,omitempty"`
	// Runs after a capture, and in place of one that is skipped or fails.
	PostCheckpoint *Action `json:"postCheckpoint,omitempty"`
	// Runs in a restored container, which is not Running until this succeeds.
	PostRestore *Action `json:"postRestore,omitempty"`
}

// Probe asks a container whether it is warm.
// +kubebuilder:validation:XValidation:rule="[has(self.file), has(self.httpGet), has(self.tcpSocket), has(self.exec), has(self.signal)].exists_one(x, x)",message="set exactly one of file, httpGet, tcpSocket, exec and signal"
type Probe struct {
	// Passes once this is a regular file.
	File *File `json:"file,omitempty"`
	// Passes on a 2xx status.
	HTTPGet *HTTP `json:"httpGet,omitempty"`
	// Passes once a connection is accepted.
	TCPSocket *TCP `json:"tcpSocket,omitempty"`
	// Passes when the command exits with 0.
	Exec *Exec `json:"exec,omitempty"`
	// Passes once the process has a handler for the signal.
	Signal *Signal `json:"signal,omitempty"`
	// From the container's start to the first try.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	InitialDelaySeconds int32 `json:"initialDelaySeconds,omitempty"`
	// The passes that are needed in a row. The default is 1.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	SuccessThreshold int32 `json:"successThreshold,omitempty"`

	Pacing `json:",inline"`
}

// Action tells a container what happens to it.
// +kubebuilder:validation:XValidation:rule="[has(self.file), has(self.httpPost), has(self.exec), has(self.signal)].exists_one(x, x)",message="set exactly one of file, httpPost, exec and signal"
type Action struct {
	// Creates this file, empty.
	File *File `json:"file,omitempty"`
	// Sends an empty POST with the header Rekindle-Event.
	HTTPPost *HTTP `json:"httpPost,omitempty"`
	// Runs a command in the container.
	Exec *Exec `json:"exec,omitempty"`
	// Sends a signal.
	Signal *Signal `json:"signal,omitempty"`

	Pacing `json:",inline"`
}

// Pacing is how a probe or an action is tried.
type Pacing struct {
	// Between tries. The default is 1.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=3600
	PeriodSeconds int32 `json:"periodSeconds,omitempty"`
	// For one try. The default is 1.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=3600
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
}

// File is a file in the container.
type File struct {
	// An absolute, clean path.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule="self.startsWith('/')",message="give an absolute path"
	Path string `json:"path"`
}

// HTTP is a request to the container.
type HTTP struct {
	// The path, with an optional query. The default is /.
	// +kubebuilder:validation:MaxLength=4096
	Path string `json:"path,omitempty"`

	TCP `json:",inline"`
}

// TCP is a port of the container.
type TCP struct {
	// The rule cannot afford to ask for the type. CEL drops the error of the side that does not apply.

	// A number, or the name of one of the container's TCP ports.
	// +kubebuilder:validation:XValidation:rule="self >= 1 && self <= 65535 || size(self) >= 1 && size(self) <= 15",message="give a number from 1 to 65535, or a port's name"
	Port intstr.IntOrString `json:"port"`
}

// Exec is a command that runs in the container.
type Exec struct {
	// The program and its arguments. No shell reads them.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=32768
	Command []string `json:"command"`
}

// Signal is a signal for one of the container's processes.
type Signal struct {
	// Such as SIGUSR1.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=32
	Name string `json:"name"`
	// A program's name. The default is the container's init.
	// +kubebuilder:validation:MaxLength=255
	Process string `json:"process,omitempty"`
}
