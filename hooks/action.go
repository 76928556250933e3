package hooks

import (
	"cmp"
	"context"
)

// Action tells a container about an [Event]. Exactly one handler is set, and a number that is zero
// has its default.
type Action struct {
	File     *File   `json:"file,omitempty"`
	HTTPPost *HTTP   `json:"httpPost,omitempty"`
	Signal   *Signal `json:"signal,omitempty"`
	Exec     *Exec   `json:"exec,omitempty"`

	PeriodSeconds  int32 `json:"periodSeconds,omitempty"`
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
}

// notifier makes one try of an action.
type notifier interface {
	notify(ctx context.Context, c *container, e Event) error
}

// Normalize checks the action and returns a deep copy in canonical spelling, with unset fields
// left unset. A nil action stays nil. The error is a [*FieldError].
func (a *Action) Normalize() (*Action, error) {
	if a == nil {
		return nil, nil
	}
	var v validator
	out := *a
	out.File = normalized(&v, "file", a.File)
	out.HTTPPost = normalized(&v, "httpPost", a.HTTPPost)
	out.Signal = normalized(&v, "signal", a.Signal)
	out.Exec = normalized(&v, "exec", a.Exec)
	v.checkRange("periodSeconds", a.PeriodSeconds, maxPeriodSeconds)
	v.checkRange("timeoutSeconds", a.TimeoutSeconds, maxTimeoutSeconds)
	if err := v.err(); err != nil {
		return nil, err
	}
	return &out, nil
}

// Resolve is [Action.Normalize], and also fills in defaults and turns a port's name into its
// number. Resolved actions that mean the same marshal to the same JSON.
func (a *Action) Resolve(ports map[string]uint16) (*Action, error) {
	out, err := a.Normalize()
	if out == nil {
		return nil, err
	}
	if out.HTTPPost != nil {
		if err := out.HTTPPost.Port.resolve("httpPost.port", ports); err != nil {
			return nil, err
		}
	}
	out.PeriodSeconds = cmp.Or(out.PeriodSeconds, defaultPeriodSeconds)
	out.TimeoutSeconds = cmp.Or(out.TimeoutSeconds, defaultTimeoutSeconds)
	return out, nil
}

// Run tries the action at once, and again every period until it succeeds. A nil action does nothing.
//
// Run gives up when ctx ends, or with [os.ErrProcessDone] when the container exits, and the error
// then holds the last failure too. A port's name must have been resolved.
func (a *Action) Run(ctx context.Context, t Target, e Event) error {
	resolved, err := a.Resolve(nil)
	if resolved == nil {
		return err
	}
	return Readiness{Checks: []Check{resolved.check(e)}}.Wait(ctx, t)
}

func (a *Action) check(e Event) Check {
	try := func(ctx context.Context, pod Pod) error { return a.handler().notify(ctx, pod.c, e) }
	return Check{Period: seconds(a.PeriodSeconds), Timeout: seconds(a.TimeoutSeconds), Passes: 1, Try: try}
}

func (a *Action) handler() notifier {
	switch {
	case a.File != nil:
		return a.File
	case a.HTTPPost != nil:
		return a.HTTPPost
	case a.Signal != nil:
		return a.Signal
	default:
		return a.Exec
	}
}
