package hooks

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// The real-time signals, as glibc and container runtimes number them.
	sigRTMin = 34
	sigRTMax = 64

	maxNameBytes = 255
)

// Signal is a signal for one of the container's processes. A probe sends nothing, and passes once
// the process handles the signal. An action sends it, but not while it would kill or be lost.
type Signal struct {
	// Name is a signal in any case, with or without "SIG", or its number.
	Name string `json:"name"`
	// Process is the name of a program. It defaults to the container's init.
	Process string `json:"process,omitempty"`
}

func (s *Signal) normalize(field string) error {
	sig := parseSignal(s.Name)
	s.Process = strings.TrimSpace(s.Process)
	switch {
	case s.Name == "":
		return invalid(field+".name", "is missing; name a signal, such as SIGUSR1")
	case sig == 0:
		return invalid(field+".name", "no signal named %.32q; use one such as SIGUSR1, SIGUSR2 or SIGHUP", s.Name)
	case sig == unix.SIGKILL || sig == unix.SIGSTOP:
		return invalid(field+".name", "no process can handle %s; use one such as SIGUSR1", signalName(sig))
	case len(s.Process) > maxNameBytes || !isPlainText(s.Process):
		return invalid(field+".process", "is not a program's name; use at most %d bytes and no control character", maxNameBytes)
	case strings.Contains(s.Process, "/"):
		return invalid(field+".process", "is a path; give the program's name alone, such as %.64q", path.Base(s.Process))
	}
	s.Name = signalName(sig)
	return nil
}

// parseSignal returns 0 for what is not a signal.
func parseSignal(text string) unix.Signal {
	name := "SIG" + strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "SIG")
	if sig := unix.SignalNum(name); sig != 0 {
		return sig
	}
	if number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 8); err == nil && signalName(unix.Signal(number)) != "" {
		return unix.Signal(number)
	}
	for sig := unix.Signal(sigRTMin); sig <= sigRTMax; sig++ {
		if name == signalName(sig) || name == fmt.Sprintf("SIGRTMAX-%d", sigRTMax-sig) {
			return sig
		}
	}
	return 0
}

func signalName(sig unix.Signal) string {
	switch {
	case sig == sigRTMin:
		return "SIGRTMIN"
	case sig == sigRTMax:
		return "SIGRTMAX"
	case sig > sigRTMin && sig < sigRTMax:
		return fmt.Sprintf("SIGRTMIN+%d", sig-sigRTMin)
	default:
		return unix.SignalName(sig)
	}
}

func (s *Signal) probe(ctx context.Context, c *container) error {
	return s.withReceiver(ctx, c, func(p process) error { return s.require(p, handled) })
}

func (s *Signal) notify(ctx context.Context, c *container, _ Event) error {
	return s.withReceiver(ctx, c, func(p process) error {
		if err := s.require(p, held); err != nil {
			return err
		}
		// A try that was given up on must not signal at some later time.
		if err := ctx.Err(); err != nil {
			return err
		}
		return p.signal(parseSignal(s.Name))
	})
}

func (s *Signal) require(p process, least disposition) error {
	found, err := p.disposition(parseSignal(s.Name))
	switch {
	case err != nil || found >= least:
		return err
	case s.Process == "":
		return errors.New(`the container's init has no handler for it; if init is a wrapper, name the application in "process"`)
	default:
		return fmt.Errorf("process %.64q has no handler for it", s.Process)
	}
}

// withReceiver is isolated because reading a process's memory waits on the files mapped there.
func (s *Signal) withReceiver(ctx context.Context, c *container, fn func(process) error) error {
	err := c.isolated(ctx, func() error {
		if s.Process == "" {
			return fn(c.init)
		}
		receiver, err := c.findProcess(s.Process)
		if err != nil {
			return err
		}
		defer receiver.close()
		return fn(receiver)
	})
	if err != nil {
		return fmt.Errorf("signal %s: %w", s.Name, err)
	}
	return nil
}
