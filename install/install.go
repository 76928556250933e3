package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/install/internal/change"
	"github.com/rekindle-dev/rekindle/install/internal/containerd"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

// Install installs, upgrades or rolls back. After an error the node is as it was.
func Install(ctx context.Context, o Options) error {
	return run(o, func(j *job) error {
		r, err := readRelease(o.From)
		if err != nil {
			return err
		}
		i := &installation{job: j, release: r}
		if err := i.plan(ctx); err != nil {
			return err
		}
		return i.carryOut(ctx)
	})
}

type installation struct {
	*job
	release  release
	programs *change.Set
	wish     containerd.Wish
	facts    containerd.Facts
	cfg      config.Config
	// upgrade and hadUnit say what a rollback returns to.
	upgrade, hadUnit bool
}

// plan changes nothing.
func (i *installation) plan(ctx context.Context) (err error) {
	earlier, _ := i.settings.load() // a mistake in it is reported below
	if err := cmp.Or(i.choosePrefix(), i.giveSettings()); err != nil {
		return err
	}
	if err := i.openContainerd(ctx); err != nil {
		return err
	}
	i.receipt.DefaultRuntime = *cmp.Or(i.DefaultRuntime, new(i.receipt.DefaultRuntime || i.config.IsDefault()))
	i.wish = containerd.Wish{Binary: i.prefix().current("bin/rekindle-runtime"), Default: i.receipt.DefaultRuntime}
	if i.facts, err = i.config.Add(i.wish); err != nil {
		return err
	}
	if err := i.keepRuntime(ctx, earlier.Runtime); err != nil {
		return err
	}
	if err := i.suggestSettings(i.release, i.facts); err != nil {
		return err
	}
	if i.cfg, err = i.settings.load(); err != nil {
		return err
	}
	if criu := i.cfg.CRIU; filepath.IsAbs(criu) && !i.usesBundledCRIU() && !i.files.Exists(criu) {
		return fmt.Errorf("there is no CRIU at %s; give --criu its path as the node sees it, or remove criu from %s", criu, config.Path)
	}
	i.settings.KeepEquivalent()

	i.upgrade, i.hadUnit = i.files.Exists(i.prefix().current()), i.files.Exists(unitPath)
	i.programs = i.files.Clone()
	i.release.stage(i.programs, i.prefix())
	stageUnit(i.programs, i.prefix())
	i.stageCommand()
	if err := i.stageRegistryFiles(); err != nil {
		return err
	}
	i.stageReceipt()
	return nil
}

func (i *installation) choosePrefix() error {
	earlier := i.receipt.Prefix
	if i.receipt.Prefix = string(i.prefix()); i.Prefix != "" {
		i.receipt.Prefix = filepath.Clean(i.Prefix)
	}
	if earlier != "" && earlier != i.receipt.Prefix {
		return fmt.Errorf("the programs are in %s, where running containers look for them; uninstall first to move them", earlier)
	}
	return checkPrefix(i.receipt.Prefix)
}

func (i *installation) giveSettings() error {
	by, err := byFlag, i.settings.takeBack(byInstaller)
	if i.ByChart {
		by, err = byChart, errors.Join(err, i.settings.takeBack(byChart))
	}
	for _, setting := range i.Settings {
		err = cmp.Or(err, i.settings.give(setting, by))
	}
	return err
}

// keepRuntime does not follow a change of the default handler's runtime, which would not know the running containers.
func (i *installation) keepRuntime(ctx context.Context, earlier string) error {
	if i.containerd == nil || i.settings.has("runtime") || earlier == cmp.Or(i.facts.Runtime, "runc") {
		return nil
	}
	users, err := i.containerd.Users(ctx)
	if len(users) > 0 {
		i.facts.Runtime = earlier
		i.say("Rekindle goes on wrapping %s, because %s.", earlier, usedBy(users))
	}
	return err
}

func (i *installation) usesBundledCRIU() bool {
	return i.release.criu != "" && i.cfg.CRIU == i.prefix().current(bundledCRIU)
}

// stageCommand puts rekindle on PATH, where that is free and can be written to.
func (i *installation) stageCommand() {
	dir := i.files.Resolve(filepath.Dir(commandLink))
	if !i.files.Exists(commandLink) && unix.Access(dir, unix.W_OK) == nil {
		i.programs.Link(commandLink, i.prefix().current("bin/rekindle"))
	}
}

func (i *installation) stageReceipt() {
	i.receipt.Containerd, i.receipt.Settings = i.config.Journal, i.settings.Journal
	i.receipt.write(i.files)
	dirs := slices.Concat(i.receipt.Dirs, i.files.NewDirs(), i.programs.NewDirs(), i.settings.NewDirs(), i.config.NewDirs())
	dirs = slices.DeleteFunc(dirs, func(dir string) bool {
		within, _ := filepath.Rel(i.prefix().releases(), dir)
		return within != "." && filepath.IsLocal(within)
	})
	i.receipt.Dirs = slices.Compact(slices.Sorted(slices.Values(dirs)))
	i.receipt.write(i.files)
}

func (i *installation) carryOut(ctx context.Context) (err error) {
	var restart *restart
	if i.containerd != nil {
		if restart, err = i.prepareNode(ctx); err != nil {
			return err
		}
	}
	if i.DryRun {
		i.showDiff(i.programs, i.settings.Set, i.config.Set)
		restart.announce()
		return nil
	}
	// The receipt comes first, so that an install which is cut off can be removed. The handler comes
	// last, so that containerd never names a runtime that is not there.
	own, err := applyAll(i.files, i.programs, i.settings.Set)
	if err != nil {
		return err
	}
	changed, err := i.changeContainerd(ctx, restart, i.checkContainerd)
	if err != nil {
		return i.rollBack(ctx, err, own, false)
	}
	if i.containerd != nil {
		restarted, err := i.ensureDaemon(ctx, own)
		if err != nil {
			return i.rollBack(ctx, errors.Join(err, changed.undo(ctx)), own, true)
		}
		changed.any = changed.any || restarted
	}
	i.report(own.changed() || changed.any)
	return i.prefix().prune(i.files, i.release.id)
}

func (i *installation) report(changed bool) {
	if !changed {
		i.say("Rekindle %s is installed already. Nothing was changed.", exchange.ThisRelease().Version)
		return
	}
	i.say("Rekindle %s is installed in %s.", exchange.ThisRelease().Version, i.prefix())
	if i.findProgram("nodeadm") != "" {
		i.say("nodeadm writes containerd's config anew at each boot. Run `rekindle install` after it, or keep the chart's DaemonSet.")
	}
	if !i.settings.has("kubeconfig") {
		i.say("No kubelet's kubeconfig was found, so pods get no conditions and the node no label. Name it with --set kubeconfig=PATH.")
	}
}

// applied are sets that were applied one after another.
type applied []*change.Applied

func applyAll(sets ...*change.Set) (done applied, err error) {
	for _, set := range sets {
		one, err := set.Apply()
		if err != nil {
			return nil, errors.Join(err, done.undo())
		}
		done = append(done, one)
	}
	return done, nil
}

func (a applied) changed(paths ...string) bool {
	return slices.ContainsFunc(a, func(one *change.Applied) bool {
		return slices.ContainsFunc(one.Paths, func(path string) bool { return len(paths) == 0 || slices.Contains(paths, path) })
	})
}

func (a applied) undo() (err error) {
	for _, one := range slices.Backward(a) {
		err = errors.Join(err, one.Undo())
	}
	return err
}
