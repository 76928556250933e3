package settings

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// Error is a mistake in what the user wrote. It never repeats a variable's value or a command's arguments.
type Error struct {
	// Container is empty for a mistake that is not in one container's settings.
	Container string
	// Field is an annotation's key, or a dotted path within the container's settings.
	Field string
	// Problem says what is wrong and how to fix it.
	Problem string
}

func (e *Error) Error() string {
	text := e.Problem
	if e.Field != "" {
		text = e.Field + ": " + text
	}
	if e.Container != "" {
		text = fmt.Sprintf("container %.63q: %s", e.Container, text)
	}
	return text
}

func invalid(field, format string, args ...any) error {
	return &Error{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// inContainer names the container that an *Error is about.
func inContainer(name string, err error) error {
	if mistake, ok := errors.AsType[*Error](err); ok {
		mistake.Container = name
	}
	return err
}

// inHook turns the error of a probe or an action into an *Error under that hook's field.
func inHook(field string, err error) error {
	if mistake, ok := errors.AsType[*hooks.FieldError](err); ok {
		return &Error{Field: joinField(field, mistake.Field), Problem: mistake.Problem}
	}
	return err
}

func joinField(parent, child string) string {
	return strings.Trim(parent+"."+child, ".")
}

// Outcome gives a mistake in the settings its reason.
func Outcome(err error) reason.Outcome {
	if mistake, ok := errors.AsType[*Error](err); ok && strings.HasPrefix(mistake.Field+".", probeField+".") {
		return reason.Of(err, reason.InvalidCheckpointReadinessProbe)
	}
	return reason.Of(err, reason.InvalidSettings)
}

// NotOptedIn is the outcome of a request for a pod that was created without Rekindle's annotations.
func NotOptedIn() reason.Outcome {
	return reason.NotOptedIn.Because("the pod did not opt in; "+
		"create it with the annotation %s: auto (or manual) and runtimeClassName: rekindle", AnnotationSnapshot)
}
