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

// handlerChoice checks that a probe or an action has exactly one handler, and a valid one.
type handlerChoice struct {
	offered, chosen []string
	firstErr        error
}

// offer returns a normalised copy of a handler, or nil if it is not set.
func offer[T any, P handlerSettings[T]](c *handlerChoice, field string, handler P) P {
	c.offered = append(c.offered, field)
	if handler == nil {
		return nil
	}
	c.chosen = append(c.chosen, field)
	clone := P(new(*handler))
	if c.firstErr == nil {
		c.firstErr = clone.normalize(field)
	}
	return clone
}

func (c *handlerChoice) err() error {
	switch len(c.chosen) {
	case 0:
		return invalid("", "has no handler; add one of: %s", strings.Join(c.offered, ", "))
	case 1:
		return c.firstErr
	default:
		return invalid("", "has more than one handler (%s); keep one", strings.Join(c.chosen, ", "))
	}
}

func checkRange(field string, value, limit int32) error {
	if value < 0 || value > limit {
		return invalid(field, "is out of range; use 1 to %d, or 0 for the default", limit)
	}
	return nil
}
