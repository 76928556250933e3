package registry

import (
	"errors"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

type refusalError struct{ reason.Outcome }

func (e refusalError) Unwrap() error { return e.Outcome }

// Refused reports whether err says that the registry forbids a deletion.
func Refused(err error) bool { return errors.As(err, &refusalError{}) }

type untrustedError struct{ reason.Outcome }

func (e untrustedError) Unwrap() error { return e.Outcome }

func untrusted(because string) error {
	return untrustedError{reason.SnapshotUntrusted.Because("the registry's snapshot is not used, because %s; "+
		"check that all nodes have the same keys, and who else writes to the repository", because)}
}

func damaged(how string) error {
	return snapshot.Damaged.Because("the registry's snapshot is damaged: %.300s; the next capture replaces it", how)
}

// Unusable reports whether the registry has answered with a snapshot that is untrusted, damaged or too new.
func Unusable(err error) bool {
	return errors.As(err, &untrustedError{}) || snapshot.ProblemOf(err) != ""
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return answer.StatusCode
	}
	return 0
}

func notFound(err error) bool { return statusOf(err) == http.StatusNotFound }
