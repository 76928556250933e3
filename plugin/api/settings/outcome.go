package settings

import (
	"errors"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Outcome gives a mistake in the settings its reason.
func Outcome(err error) reason.Outcome {
	if mistake, ok := errors.AsType[*Error](err); ok && mistake.InProbe() {
		return reason.Of(err, reason.InvalidCheckpointReadinessProbe)
	}
	return reason.Of(err, reason.InvalidSettings)
}

// NotOptedIn is the outcome of a request for a pod that was created without Rekindle's annotations.
func NotOptedIn() reason.Outcome {
	return reason.NotOptedIn.Because("the pod did not opt in; create it with the annotation %s: auto (or manual) and runtimeClassName: rekindle", AnnotationSnapshot)
}

// Unprobed is the outcome of a container with no probe of any kind.
func Unprobed() reason.Outcome {
	return reason.NoReadinessProbe.Because("nothing tells when it is warm; add a readinessProbe or a startupProbe, or a checkpointReadinessProbe in %s", AnnotationContainers)
}
