package host

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
)

// Unit is the name of a systemd service.
type Unit string

func systemctl(ctx context.Context, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, "systemctl", args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		err = errors.New(strings.Join(strings.Fields(string(exit.Stderr)), " "))
	}
	if err != nil {
		return "", fmt.Errorf("systemctl %s: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(output)), nil
}

// Reload has systemd read its units again.
func Reload(ctx context.Context) error {
	_, err := systemctl(ctx, "daemon-reload")
	return err
}

func (u Unit) property(ctx context.Context, name string) (string, error) {
	return systemctl(ctx, "show", "--property="+name, "--value", "--", string(u))
}

func (u Unit) do(ctx context.Context, verb string) error {
	_, err := systemctl(ctx, verb, "--", string(u))
	return err
}

// Restart also starts a unit that is stopped, or that systemd has given up on.
func (u Unit) Restart(ctx context.Context) error {
	_ = u.do(ctx, "reset-failed") // fails for one that is not loaded
	return u.do(ctx, "restart")
}

// Dependents lists the running units that stop with this one, as kubelet does on some nodes.
func (u Unit) Dependents(ctx context.Context) (running []Unit, err error) {
	required, requiredErr := u.property(ctx, "RequiredBy")
	bound, err := u.property(ctx, "BoundBy")
	for name := range strings.FieldsSeq(required + " " + bound) {
		state, _ := Unit(name).property(ctx, "ActiveState") // a unit that cannot be asked is left alone
		if state == "active" {
			running = append(running, Unit(name))
		}
	}
	return running, errors.Join(requiredErr, err)
}

// Start does nothing to a unit that runs.
func (u Unit) Start(ctx context.Context) error { return u.do(ctx, "start") }

// Stop returns once the unit has stopped. One that systemd does not know has.
func (u Unit) Stop(ctx context.Context) error {
	if state, err := u.property(ctx, "LoadState"); err != nil || state == "not-found" {
		return err
	}
	return u.do(ctx, "stop")
}

// Unit finds the one among the candidates that runs containerd, and checks that containers outlive its restart.
func (c *Containerd) Unit(ctx context.Context, candidates []string) (Unit, error) {
	for _, name := range candidates {
		u := Unit(name)
		main, err := u.property(ctx, "MainPID")
		if err != nil {
			return "", fmt.Errorf("%w; without systemd, change only the files with --root /, and restart the services yourself", err)
		}
		// k3s and RKE2 start containerd as their child.
		pid, _ := strconv.Atoi(main)
		if pid == 0 || Process(pid) != c.Process && Process(pid) != c.parent() {
			continue
		}
		mode, err := u.property(ctx, "KillMode")
		if err == nil && mode != "process" && mode != "none" {
			err = fmt.Errorf("the unit %s has KillMode=%s, so its restart would end every container; set KillMode=process", u, mode)
		}
		return u, err
	}
	tried := strings.Join(candidates, " or ")
	return "", fmt.Errorf("containerd is not run by %s; name its systemd unit with --containerd-unit", tried)
}
