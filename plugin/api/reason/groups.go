package reason

import "slices"

func ofBoth() []Reason {
	return []Reason{
		Pending, InvalidSettings, InvalidCheckpointReadinessProbe, NotPrepared, WrongRuntime, Unsupported, Disabled, NodeTooOld,
		PodUnknown, PostStartHook, JobDoesNotWait, VolumeNotCompared, UnknownGenerator, StoreFull,
	}
}

// FailedRestores are the reasons for which a container had a snapshot that should have served it.
func FailedRestores() []Reason {
	return []Reason{
		SnapshotDamaged, SnapshotQuarantined, VolumeConflict, RestoreFailed, RestoreInterrupted, PostRestoreFailed, SnapshotUntrusted,
		AwaitingState, StateLost,
	}
}

// OfColdStarts are the reasons for which a container that asks for a restore gets none.
func OfColdStarts() []Reason {
	return slices.Concat(ofBoth(), FailedRestores(), []Reason{
		NoSnapshot, SnapshotMismatch, SnapshotExpired, CheckTooSlow, SnapshotTooNew, FetchTooSlow, RegistryUnavailable,
	})
}

// OfCaptures are the ways in which a capture that is due can end.
func OfCaptures() []Reason {
	return append(ofBoth(), Captured, Skipped, NoReadinessProbe, PerPodValue, ConfigurationChanged, VolumeChanged,
		OpenedConnections, InService, Terminating, Unused, FreezeTooLong, BackOff, PreCheckpointFailed, PostCheckpointFailed,
		CaptureFailed, CaptureInterrupted)
}

// OfPushes are the ways in which a push can end.
func OfPushes() []Reason { return []Reason{Pushed, PushFailed, PushRefused} }

// OfFetches are the ways in which a download can end.
func OfFetches() []Reason {
	return []Reason{
		Fetched, RegistryUnavailable, SnapshotDamaged, SnapshotUntrusted, SnapshotTooNew, NoSnapshot, StoreFull, PodUnknown,
	}
}

// OfDeletions are the ways in which a deletion from the registry can end.
func OfDeletions() []Reason {
	return []Reason{Deleted, DeletionRefused, RegistryUnavailable, SnapshotUntrusted}
}
