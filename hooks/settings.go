package hooks

import (
	"fmt"
	"strings"
)

const (
	defaultPeriodSeconds    = 1
	defaultTimeoutSeconds   = 1
	defaultSuccessThreshold = 1

	maxInitialDelaySeconds = 24 * 60 * 60
	maxPeriodSeconds       = 60 * 60
	maxTimeoutSeconds      = 60 * 60
	maxSuccessThreshold    = 1000
)

// FieldError is a setting that is wrong.
type FieldError struct {
	// Field is a dotted path of JSON names. It is empty for the probe or action as a whole.
	Field string
	// Problem says what is wrong and how to fix it.
	Problem string
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Problem
	}
	return e.Field + ": " + e.Problem
}

func invalid(field, format string, args ...any) error {
	return &FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// handlerSettings is a pointer to the settings of one transport.
type handlerSettings[T any] interface {
	*T
	// normalize checks the settings and rewrites them in their one canonical spelling.
	normalize(field string) error
}

// A validator checks that a probe or an action has exactly one handler, and keeps the first error in its fields.
type validator struct {
	handlers, chosen []string
	firstErr         error
}

// normalized returns a copy of a handler in canonical spelling, or nil if the handler is not set.
func normalized[T any, P handlerSettings[T]](v *validator, field string, handler P) P {
	v.handlers = append(v.handlers, field)
	if handler == nil {
		return nil
	}
	v.chosen = append(v.chosen, field)
	clone := P(new(*handler))
	if v.firstErr == nil {
		v.firstErr = clone.normalize(field)
	}
	return clone
}

func (v *validator) checkRange(field string, value, limit int32) {
	if v.firstErr == nil && (value < 0 || value > limit) {
		v.firstErr = invalid(field, "is out of range; use 1 to %d, or 0 for the default", limit)
	}
}

func (v *validator) err() error {
	switch len(v.chosen) {
	case 0:
		return invalid("", "has no handler; add one of: %s", strings.Join(v.handlers, ", "))
	case 1:
		return v.firstErr
	default:
		return invalid("", "has more than one handler (%s); keep one", strings.Join(v.chosen, ", "))
	}
}
