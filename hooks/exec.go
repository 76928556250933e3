package hooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxCommandArgs = 256
	// lowestNamedPort tells ports from a command's timeouts and counts.
	lowestNamedPort = 80
)

// Exec is a command that runs in the container, without a shell, and succeeds by exiting with 0.
type Exec struct {
	Command []string `json:"command"`
}

// normalize quotes no argument, since one may be a secret.
func (e *Exec) normalize(field string) error {
	field += ".command"
	switch {
	case len(e.Command) == 0 || e.Command[0] == "":
		return invalid(field, "names no program; give a list, such as [/bin/sh, -c, ...]")
	case len(e.Command) > maxCommandArgs:
		return invalid(field, "has %d items; use at most %d", len(e.Command), maxCommandArgs)
	}
	for i, arg := range e.Command {
		if strings.ContainsRune(arg, 0) || !utf8.ValidString(arg) {
			return invalid(fmt.Sprintf("%s[%d]", field, i), "holds a NUL or invalid UTF-8; remove it")
		}
	}
	e.Command = slices.Clone(e.Command)
	return nil
}

// Ports lists the numbers in the command that may be ports, as in localhost:8080 or -p 6379.
func (e *Exec) Ports() []uint16 {
	var ports []uint16
	for _, arg := range e.Command {
		words := strings.FieldsFunc(arg, func(r rune) bool { return r != '.' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		for _, word := range words {
			if port, ok := Port(word).number(); ok && port >= lowestNamedPort {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// probe does not run a command that would ask another pod on the node's network.
func (e *Exec) probe(ctx context.Context, c *container) error {
	if err := c.checkPorts(e.Ports()); err != nil {
		return fmt.Errorf("exec: %w", err)
	}
	return e.notify(ctx, c, "")
}

// notify runs the command, which is not told the event.
func (e *Exec) notify(ctx context.Context, c *container, _ Event) error {
	if c.Exec == nil {
		return errors.New("exec: this container has no way to run a command")
	}
	err := c.Exec(ctx, slices.Clone(e.Command))
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.New("exec: the command did not exit in time")
	default:
		return execError{err}
	}
}

// execError quotes and bounds the runtime's message, which the container has a hand in.
type execError struct{ cause error }

func (e execError) Error() string { return fmt.Sprintf("exec: %.256q", e.cause.Error()) }
func (e execError) Unwrap() error { return e.cause }
