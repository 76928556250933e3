package hooks

import (
	"cmp"
	"context"
)

// Probe asks a container whether it is ready. Exactly one handler is set, and a number that is
// zero has its default.
type Probe struct {
	File      *File   `json:"file,omitempty"`
	HTTPGet   *HTTP   `json:"httpGet,omitempty"`
	TCPSocket *TCP    `json:"tcpSocket,omitempty"`
	Exec      *Exec   `json:"exec,omitempty"`
	Signal    *Signal `json:"signal,omitempty"`

	InitialDelaySeconds int32 `json:"initialDelaySeconds,omitempty"`
	PeriodSeconds       int32 `json:"periodSeconds,omitempty"`
	TimeoutSeconds      int32 `json:"timeoutSeconds,omitempty"`
	SuccessThreshold    int32 `json:"successThreshold,omitempty"`
}

// prober makes one try of a probe.
type prober interface {
	probe(ctx context.Context, c *container) error
}

// Normalize checks the probe and returns a deep copy in canonical spelling, with unset fields left
// unset. A nil probe stays nil. The error is a [*FieldError].
func (p *Probe) Normalize() (*Probe, error) {
	if p == nil {
		return nil, nil
	}
	var v validator
	out := *p
	out.File = normalized(&v, "file", p.File)
	out.HTTPGet = normalized(&v, "httpGet", p.HTTPGet)
	out.TCPSocket = normalized(&v, "tcpSocket", p.TCPSocket)
	out.Exec = normalized(&v, "exec", p.Exec)
	out.Signal = normalized(&v, "signal", p.Signal)
	v.checkRange("initialDelaySeconds", p.InitialDelaySeconds, maxInitialDelaySeconds)
	v.checkRange("periodSeconds", p.PeriodSeconds, maxPeriodSeconds)
	v.checkRange("timeoutSeconds", p.TimeoutSeconds, maxTimeoutSeconds)
	v.checkRange("successThreshold", p.SuccessThreshold, maxSuccessThreshold)
	if err := v.err(); err != nil {
		return nil, err
	}
	return &out, nil
}

// Resolve is [Probe.Normalize], and also fills in defaults and turns a port's name into its
// number. Resolved probes that mean the same marshal to the same JSON.
func (p *Probe) Resolve(ports map[string]uint16) (*Probe, error) {
	out, err := p.Normalize()
	if out == nil {
		return nil, err
	}
	switch {
	case out.HTTPGet != nil:
		err = out.HTTPGet.Port.resolve("httpGet.port", ports)
	case out.TCPSocket != nil:
		err = out.TCPSocket.Port.resolve("tcpSocket.port", ports)
	}
	if err != nil {
		return nil, err
	}
	out.PeriodSeconds = cmp.Or(out.PeriodSeconds, defaultPeriodSeconds)
	out.TimeoutSeconds = cmp.Or(out.TimeoutSeconds, defaultTimeoutSeconds)
	out.SuccessThreshold = cmp.Or(out.SuccessThreshold, defaultSuccessThreshold)
	return out, nil
}

// Check returns the probe as a check. The probe must not be nil, and a port's name must have been resolved.
func (p *Probe) Check() (Check, error) {
	resolved, err := p.Resolve(nil)
	if err != nil {
		return Check{}, err
	}
	return Check{
		Delay:   seconds(resolved.InitialDelaySeconds),
		Period:  seconds(resolved.PeriodSeconds),
		Timeout: seconds(resolved.TimeoutSeconds),
		Passes:  resolved.SuccessThreshold,
		Try:     func(ctx context.Context, pod Pod) error { return resolved.handler().probe(ctx, pod.c) },
	}, nil
}

func (p *Probe) handler() prober {
	switch {
	case p.File != nil:
		return p.File
	case p.HTTPGet != nil:
		return p.HTTPGet
	case p.TCPSocket != nil:
		return p.TCPSocket
	case p.Exec != nil:
		return p.Exec
	default:
		return p.Signal
	}
}
