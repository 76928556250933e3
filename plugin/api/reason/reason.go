// Package reason names a pod's conditions, and why a container was or was not captured or restored.
// The names are for showing in conditions, events and metrics. Code on a node decides by the facts in an error.
package reason

import (
	"errors"
	"fmt"
)

// The types of a pod's conditions.
const (
	ConditionCheckpointed = "rekindle.dev/Checkpointed"
	ConditionRestored     = "rekindle.dev/Restored"
	ConditionSettled      = "rekindle.dev/Settled"
	ConditionHealthy      = "rekindle.dev/Healthy"
	ConditionKeepsState   = "rekindle.dev/KeepsState"
	ConditionAsleep       = "rekindle.dev/Asleep"
)

// Reason is the name of one cause.
type Reason string

// Reasons of both conditions.
const (
	Pending                         Reason = "Pending"
	NotRequested                    Reason = "NotRequested"
	InvalidSettings                 Reason = "InvalidSettings"
	InvalidCheckpointReadinessProbe Reason = "InvalidCheckpointReadinessProbe"
	NotPrepared                     Reason = "NotPrepared"
	WrongRuntime                    Reason = "WrongRuntime"
	Unsupported                     Reason = "Unsupported"
	Disabled                        Reason = "Disabled"
	NodeTooOld                      Reason = "NodeTooOld"
	PodUnknown                      Reason = "PodUnknown"
	PostStartHook                   Reason = "PostStartHook"
	JobDoesNotWait                  Reason = "JobDoesNotWait"
	VolumeNotCompared               Reason = "VolumeNotCompared"
	UnknownGenerator                Reason = "UnknownGenerator"
)

// Reasons of a restore.
const (
	Restored            Reason = "Restored"
	NoSnapshot          Reason = "NoSnapshot"
	SnapshotMismatch    Reason = "SnapshotMismatch"
	SnapshotExpired     Reason = "SnapshotExpired"
	SnapshotDamaged     Reason = "SnapshotDamaged"
	CheckTooSlow        Reason = "CheckTooSlow"
	SnapshotQuarantined Reason = "SnapshotQuarantined"
	SnapshotTooNew      Reason = "SnapshotTooNew"
	VolumeConflict      Reason = "VolumeConflict"
	RestoreFailed       Reason = "RestoreFailed"
	RestoreInterrupted  Reason = "RestoreInterrupted"
	PostRestoreFailed   Reason = "PostRestoreFailed"
)

// Reasons of a restore from the registry, beside those above and StoreFull.
const (
	FetchTooSlow        Reason = "FetchTooSlow"
	RegistryUnavailable Reason = "RegistryUnavailable"
	SnapshotUntrusted   Reason = "SnapshotUntrusted"
)

// Reasons of a snapshot's place in the registry.
const (
	Pushing         Reason = "Pushing"
	Pushed          Reason = "Pushed"
	PushFailed      Reason = "PushFailed"
	PushRefused     Reason = "PushRefused"
	NotShared       Reason = "NotShared"
	Fetched         Reason = "Fetched"
	Deleted         Reason = "Deleted"
	DeletionRefused Reason = "DeletionRefused"
)

// Reasons of a capture.
const (
	Captured                      Reason = "Captured"
	WaitingForCheckpointReadiness Reason = "WaitingForCheckpointReadiness"
	Capturing                     Reason = "Capturing"
	Skipped                       Reason = "Skipped"
	NoReadinessProbe              Reason = "NoReadinessProbe"
	PerPodValue                   Reason = "PerPodValue"
	ConfigurationChanged          Reason = "ConfigurationChanged"
	VolumeChanged                 Reason = "VolumeChanged"
	OpenedConnections             Reason = "OpenedConnections"
	InService                     Reason = "InService"
	Terminating                   Reason = "Terminating"
	Unused                        Reason = "Unused"
	FreezeTooLong                 Reason = "FreezeTooLong"
	StoreFull                     Reason = "StoreFull"
	BackOff                       Reason = "BackOff"
	PreCheckpointFailed           Reason = "PreCheckpointFailed"
	PostCheckpointFailed          Reason = "PostCheckpointFailed"
	CaptureFailed                 Reason = "CaptureFailed"
	CaptureInterrupted            Reason = "CaptureInterrupted"
	// GPULost is only that of an event.
	GPULost Reason = "GPULost"
)

// Reasons of a PodSnapshot or a ClusterLifecycle, beside those of a capture.
const (
	PodNotFound       Reason = "PodNotFound"
	PodEnded          Reason = "PodEnded"
	NotOptedIn        Reason = "NotOptedIn"
	ContainerNotFound Reason = "ContainerNotFound"
	NotSelected       Reason = "NotSelected"
	NodeUnsupported   Reason = "NodeUnsupported"
	Removing          Reason = "Removing"
	SnapshotLost      Reason = "SnapshotLost"
	Published         Reason = "Published"
	TooLarge          Reason = "TooLarge"
)

// Reasons of a pod that keeps its state.
const (
	WillKeep      Reason = "WillKeep"
	Kept          Reason = "Kept"
	NotWanted     Reason = "NotWanted"
	NoSuccessor   Reason = "NoSuccessor"
	NotKept       Reason = "NotKept"
	AwaitingState Reason = "AwaitingState"
	StateLost     Reason = "StateLost"
)

// Reasons of the condition rekindle.dev/Asleep.
const (
	Idle        Reason = "Idle"
	Active      Reason = "Active"
	NotHealthy  Reason = "NotHealthy"
	CannotSleep Reason = "CannotSleep"
	WakeFailed  Reason = "WakeFailed"
)

// Reasons of the condition rekindle.dev/Settled.
const (
	NoFreezeAhead Reason = "NoFreezeAhead"
	FreezeAhead   Reason = "FreezeAhead"
)

// AsExpected is the reason of the condition rekindle.dev/Healthy while it is True.
const AsExpected Reason = "AsExpected"

// Outcome is a reason with its message, which names the cause and the fix. It serves as an error too.
type Outcome struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

func (o Outcome) Error() string { return o.Message }

// AboutSettings reports whether the message is about a setting, and so names its own container.
func (r Reason) AboutSettings() bool {
	return r == InvalidSettings || r == InvalidCheckpointReadinessProbe
}

// About names the container in the message, unless that is about a setting.
func (o Outcome) About(container string) Outcome {
	if o.Reason.AboutSettings() {
		return o
	}
	return o.Reason.Because("container %q: %s", container, o.Message)
}

// Because returns the outcome with a formatted message.
func (r Reason) Because(format string, args ...any) Outcome {
	return Outcome{Reason: r, Message: fmt.Sprintf(format, args...)}
}

// Of turns err into an outcome, with the reason that it wraps or else with fallback.
func Of(err error, fallback Reason) Outcome {
	if wrapped, ok := errors.AsType[Outcome](err); ok {
		fallback = wrapped.Reason
	}
	return Outcome{Reason: fallback, Message: err.Error()}
}
