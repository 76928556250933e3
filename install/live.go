package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/install/internal/host"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// prepareNode refuses a node on which Rekindle could not work, and says whether containerd must restart.
func (i *installation) prepareNode(ctx context.Context) (*restart, error) {
	if err := i.containerd.CheckVersion(); err != nil {
		return nil, fmt.Errorf("%w; upgrade it", err)
	}
	if _, found := i.containerd.LookPath(i.cfg.Runtime); !found {
		return nil, fmt.Errorf("containerd would not find the runtime %q; name runc with --runtime", i.cfg.Runtime)
	}
	path := i.cfg.CRIU
	if i.usesBundledCRIU() {
		path = i.release.criu
	}
	if _, err := criu.Usable(ctx, path); err != nil {
		return nil, fmt.Errorf("%w; install from the bundle for this architecture, or name another CRIU with --criu", err)
	}
	if err := criu.CheckKernel(ctx, path); err != nil {
		return nil, fmt.Errorf("%w; use a kernel with CONFIG_CHECKPOINT_RESTORE", err)
	}
	handlers, err := i.containerd.Handlers(ctx)
	if err != nil {
		return nil, err
	}
	// What containerd runs with decides, so an install that was cut off before the restart is made up for.
	if i.checkContainerd(ctx) == nil && (handlers.Inherits(i.facts.Base) || i.config.Diff() == "") {
		return nil, nil
	}
	return i.planRestart(ctx, i.wish.Binary)
}

func (i *installation) checkContainerd(ctx context.Context) error {
	handlers, err := i.containerd.Handlers(ctx)
	switch err = cmp.Or(err, handlers.Check(i.facts.Base)); {
	case err != nil:
		return err
	case handlers.Binary() != i.wish.Binary:
		return fmt.Errorf("its handler runs %s", handlers.Binary())
	case handlers.IsDefault() != i.wish.Default:
		return fmt.Errorf("its default handler is %s", handlers.Default)
	}
	if _, err := host.Listener(ctx, i.cfg.NRISocket); err != nil {
		return fmt.Errorf("it does not serve NRI: %w", err)
	}
	return nil
}

// ensureDaemon restarts the daemon unless it is this release's, with this config.
func (i *installation) ensureDaemon(ctx context.Context, own applied) (restarted bool, err error) {
	daemon, runs := record.Root(i.cfg.StateDir).Daemon()
	program := i.files.Resolve(filepath.Join(i.release.dir(i.prefix()), "bin/rekindled"))
	if restarted = !runs || daemon.Program != program || daemon.Config != i.cfg || own.changed(unitPath); restarted {
		if err := i.restartDaemon(ctx); err != nil {
			return true, err
		}
	}
	return restarted, i.awaitDaemon(ctx, i.cfg)
}

// restartDaemon has no deadline, because the daemon finishes a dump first.
func (j *job) restartDaemon(ctx context.Context) error {
	j.say("Restarting rekindled.")
	if err := host.Reload(ctx); err != nil {
		return err
	}
	return daemonUnit.Restart(ctx)
}

func (j *job) awaitDaemon(ctx context.Context, cfg config.Config) error {
	ctx, cancel := context.WithTimeout(ctx, j.Timeout)
	defer cancel()
	return await(ctx, func(context.Context) error {
		if daemon, runs := record.Root(cfg.StateDir).Daemon(); !runs || !daemon.Connected {
			return errors.New("rekindled has not connected to containerd; `journalctl -u rekindled` says why")
		}
		return nil
	})
}

// rollBack takes back Rekindle's own files, once containerd's have been.
func (i *installation) rollBack(ctx context.Context, cause error, own applied, daemonRestarted bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*i.Timeout)
	defer cancel()
	if i.containerd != nil && !i.upgrade {
		if users, _ := i.containerd.Users(ctx); len(users) > 0 { // one that is down has started none
			return errors.Join(cause, fmt.Errorf("the programs stay, because %s; run `rekindle uninstall` once they are gone", usedBy(users)))
		}
	}
	var err error
	if daemonRestarted {
		err = daemonUnit.Stop(ctx)
	}
	if err = errors.Join(err, own.undo()); daemonRestarted && i.hadUnit {
		err = errors.Join(err, i.restartDaemon(ctx))
	}
	return errors.Join(cause, err)
}
