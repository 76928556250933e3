package snapshot

import (
	"errors"
	"fmt"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Problem is why a container has no snapshot to start from. Records on disk hold these values, so they never change.
type Problem string

// The problems.
const (
	// Absent means that there is no snapshot of the workload.
	Absent Problem = "NoSnapshot"
	// Differs means that there are snapshots of the workload, and none fits.
	Differs Problem = "SnapshotMismatch"
	// Expired means that the snapshot is older than its maxAge.
	Expired Problem = "SnapshotExpired"
	// Failed means that the snapshot was tried, and gave no clone.
	Failed Problem = "RestoreFailed"
	// Quarantined means that the snapshot has failed in too many pods.
	Quarantined Problem = "SnapshotQuarantined"
	// Damaged means that a file is known to be missing or altered.
	Damaged Problem = "SnapshotDamaged"
	// TooNew means that a later release wrote the snapshot.
	TooNew Problem = "SnapshotTooNew"
	// Unreadable means that a read has failed. That may pass, and says nothing about the snapshot.
	Unreadable Problem = "Unreadable"
)

var reasons = map[Problem]reason.Reason{
	Absent:      reason.NoSnapshot,
	Differs:     reason.SnapshotMismatch,
	Expired:     reason.SnapshotExpired,
	Failed:      reason.RestoreFailed,
	Quarantined: reason.SnapshotQuarantined,
	Damaged:     reason.SnapshotDamaged,
	TooNew:      reason.SnapshotTooNew,
	Unreadable:  reason.RestoreFailed,
}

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

func (e Error) Unwrap() error { return reason.Outcome{Reason: reasons[e.Problem], Message: e.Message} }

// ProblemOf returns the problem that err wraps, or "".
func ProblemOf(err error) Problem {
	wrapped, _ := errors.AsType[Error](err)
	return wrapped.Problem
}
