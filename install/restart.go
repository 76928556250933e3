package install

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/install/internal/change"
	"github.com/rekindle-dev/rekindle/install/internal/host"
)

// A restart is a planned restart of containerd. It is nil where none is needed.
type restart struct {
	*job
	unit host.Unit
	// dependents are restarted with it, and stay down if it fails.
	dependents []host.Unit
	// expected must show in containerd's own reading of the new config.
	expected string
	// check says why containerd does not run with the new config yet.
	check handlerCheck
}

type handlerCheck func(context.Context, host.Handlers) error

func (j *job) planRestart(ctx context.Context, expected string, check handlerCheck) (*restart, error) {
	unit, err := j.containerd.Unit(ctx, j.layout.Units)
	if err != nil {
		return nil, err
	}
	// No rollback could take back a mistake that was made before.
	if edited := j.config.EditedSince(j.containerd.Started()); edited != "" {
		warning := edited + " has changed since containerd started, and a restart brings that in too"
		if j.ByChart {
			return nil, fmt.Errorf("%s; restart containerd yourself, to see that it works", warning)
		}
		j.say("%s.", warning)
	}
	dependents, err := unit.Dependents(ctx)
	return &restart{j, unit, dependents, expected, check}, err
}

// checkConfig lets containerd find a mistake while it still runs on the old config.
func (r *restart) checkConfig(ctx context.Context) error {
	if r.config.Rendered() || !r.config.Exists(r.layout.Config) {
		return nil
	}
	dump, err := r.containerd.Dump(ctx, r.layout.Config)
	if err == nil && !strings.Contains(dump, r.expected) {
		err = fmt.Errorf("containerd %s does not find the handler in %s", r.containerd.Version, r.layout.Config)
	}
	return err
}

// run restarts containerd, and waits until check passes.
func (r *restart) run(ctx context.Context, check handlerCheck) error {
	r.say("Restarting %s.", r.unit)
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	if err := r.unit.Restart(ctx); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		returned, err := host.Connect(ctx, r.containerd.Socket)
		if err != nil {
			return err
		}
		r.containerd.Close()
		r.containerd = returned
		for _, dependent := range r.dependents {
			if err := dependent.Start(ctx); err != nil {
				return err
			}
		}
		handlers, err := returned.Handlers(ctx)
		if err != nil {
			return err
		}
		return check(ctx, handlers)
	})
}

// await polls a check until it passes. If ctx ends first, it returns the check's last error.
func await(ctx context.Context, check func(context.Context) error) (last error) {
	err := wait.PollUntilContextCancel(ctx, 25*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if last == nil || ctx.Err() == nil { // a check that was cut short says nothing of the cause
			last = err
		}
		return err == nil, nil
	})
	if err == nil {
		return nil
	}
	return errors.Join(last, context.Cause(ctx))
}

// changeContainerd applies the config, and restarts containerd unless r is nil. After an error
// containerd is back on its old config.
func (j *job) changeContainerd(ctx context.Context, r *restart) (*change.Applied, error) {
	edited, err := change.Apply(j.config.Set)
	if err != nil || r == nil {
		return edited, err
	}
	if err := r.checkConfig(ctx); err != nil {
		return nil, errors.Join(err, undoContainerd(ctx, edited, nil))
	}
	if err := r.run(ctx, r.check); err != nil {
		err = fmt.Errorf("containerd did not come back as it should: %w; `journalctl -u %s` may say why", err, r.unit)
		return nil, errors.Join(err, undoContainerd(ctx, edited, r))
	}
	return edited, nil
}

// ErrRolledBack is part of an error that has cost two restarts of containerd.
var ErrRolledBack = errors.New("containerd runs on its old config again")

// undoContainerd takes changeContainerd back, even if ctx has ended. The caller joins its error to the cause.
func undoContainerd(ctx context.Context, edited *change.Applied, r *restart) error {
	err := edited.Undo()
	if r != nil {
		anyHandlers := func(context.Context, host.Handlers) error { return nil }
		err = errors.Join(err, r.run(context.WithoutCancel(ctx), anyHandlers))
	}
	if err != nil {
		return fmt.Errorf("the rollback failed too, so the node needs attention: %w", err)
	}
	if r != nil {
		return ErrRolledBack
	}
	return nil
}
