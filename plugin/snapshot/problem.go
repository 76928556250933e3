package snapshot

import (
	"errors"
	"fmt"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Problem is why a container has no snapshot to start from. Records on disk hold these values.
type Problem string

// The problems.
const (
	// Absent means that there is no snapshot of the workload.
	Absent = Problem(reason.NoSnapshot)
	// Differs means that there are snapshots of the workload, and none fits.
	Differs = Problem(reason.SnapshotMismatch)
	// Expired means that the snapshot is older than its maxAge.
	Expired = Problem(reason.SnapshotExpired)
	// Failed means that the snapshot was tried, and gave no clone.
	Failed = Problem(reason.RestoreFailed)
	// Quarantined means that the snapshot has failed in too many pods.
	Quarantined = Problem(reason.SnapshotQuarantined)
	// Damaged means that a file is known to be missing or altered.
	Damaged = Problem(reason.SnapshotDamaged)
	// TooNew means that a later release wrote the snapshot.
	TooNew = Problem(reason.SnapshotTooNew)
	// Unreadable means that a read has failed. That may pass, and says nothing about the snapshot.
	Unreadable Problem = "Unreadable"
)

// Unusable reports whether a snapshot was there for the container, and could not be used.
func (p Problem) Unusable() bool {
	return p == Expired || p == Failed || p == Quarantined || p == Damaged || p == Unreadable
}

// Error is a problem with its message for the user. It wraps the [reason.Outcome] that reports it.
type Error struct {
	Problem Problem `json:"reason"`
	Message string  `json:"message"`
}

// Because returns the problem's error, with a formatted message.
func (p Problem) Because(format string, args ...any) Error {
	return Error{Problem: p, Message: fmt.Sprintf(format, args...)}
}

func (e Error) Error() string { return e.Message }

func (e Error) Unwrap() error {
	if e.Problem == Unreadable {
		return reason.Outcome{Reason: reason.RestoreFailed, Message: e.Message}
	}
	return reason.Outcome{Reason: reason.Reason(e.Problem), Message: e.Message}
}

// ProblemOf returns the problem that err wraps, or "".
func ProblemOf(err error) Problem {
	wrapped, _ := errors.AsType[Error](err)
	return wrapped.Problem
}
