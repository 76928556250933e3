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

// A restart of containerd that is needed. nil is none.
type restart struct {
	*job
	unit host.Unit
	// dependents are restarted with it, and stay down if it fails.
	dependents []host.Unit
	// expected must show in containerd's own reading of the new config.
	expected string
}

func (j *job) planRestart(ctx context.Context, expected string) (*restart, error) {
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
	return &restart{j, unit, dependents, expected}, err
}

func (r *restart) announce() {
	if r != nil {
		r.say("%s would be restarted. Running containers outlive that.", r.unit)
		for _, dependent := range r.dependents {
			r.say("%s would be restarted with it.", dependent)
		}
	}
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
func (r *restart) run(ctx context.Context, check func(context.Context) error) error {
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
		return check(ctx)
	})
}

// await returns the last complaint of a check that does not pass in time.
func await(ctx context.Context, check func(context.Context) error) (complaint error) {
	err := wait.PollUntilContextCancel(ctx, 25*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if complaint == nil || ctx.Err() == nil {
			complaint = err
		}
		return err == nil, nil
	})
	if err == nil {
		return nil
	}
	return errors.Join(complaint, context.Cause(ctx))
}

// containerdChange is a change to containerd that has worked.
type containerdChange struct {
	any     bool
	files   *change.Applied
	restart *restart
}

// changeContainerd applies the config, and restarts containerd if r says so. After an error
// containerd is back on its old config.
func (j *job) changeContainerd(ctx context.Context, r *restart, check func(context.Context) error) (c containerdChange, err error) {
	if c.files, err = j.config.Apply(); err != nil {
		return c, err
	}
	if c.any = len(c.files.Paths) > 0 || r != nil; r == nil {
		return c, nil
	}
	if err = r.checkConfig(ctx); err == nil {
		c.restart = r
		if err = r.run(ctx, check); err != nil {
			err = fmt.Errorf("containerd did not come back as it should: %w; `journalctl -u %s` may say why", err, r.unit)
		}
	}
	if err != nil {
		return c, errors.Join(err, c.undo(ctx))
	}
	return c, nil
}

// ErrRolledBack is part of an error that has cost two restarts of containerd.
var ErrRolledBack = errors.New("containerd runs on its old config again")

// undo is not cut short by whatever made it necessary. Its error is to be joined to that.
func (c containerdChange) undo(ctx context.Context) error {
	err := c.files.Undo()
	if c.restart != nil {
		err = errors.Join(err, c.restart.run(context.WithoutCancel(ctx), func(ctx context.Context) error {
			_, err := c.restart.containerd.Handlers(ctx)
			return err
		}))
	}
	if err != nil {
		return fmt.Errorf("the rollback failed too, so the node needs attention: %w", err)
	} else if c.restart != nil {
		return ErrRolledBack
	}
	return nil
}
