package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/reseed"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// editedImages is what the rest of a restore must know of the edits.
type editedImages struct {
	notes edit.Notes
	// deferred is nil if all patches are in the images.
	deferred *edit.Deferred
	// mounts are for CRIU to bind. They go with the checkout's work directory.
	mounts []criu.ExternalMount
}

// editImages makes CRIU's images in the checkout this pod's own: its address, variables, open files, random seeds and tokens.
func editImages(
	ctx context.Context, c container, snap store.Snapshot, profile appArmor, locate image.Locator,
) (images editedImages, err error) {
	dir := c.checkout.Dir()
	images.notes, err = readNotes(ctx, c, snap, locate)
	if err != nil {
		return images, err
	}
	if err := fitSeccomp(c.Spec.Linux.Seccomp, dir.Images()); err != nil {
		return images, err
	}
	images.notes.StopsUnnoticed = images.notes.StopsUnnoticed && profile.letsCRIUSignal()
	to := ownAddress(c, snap)
	if err := images.notes.MoveTo(to); err != nil {
		return images, err
	}
	to.Notes = images.notes
	to.Locate = locate
	to.Variables = fingerprint.Variables(c.Spec.Process.Env)
	to.Renewed = map[string]string{}
	for _, path := range snap.Renewed {
		if m, within, ok := c.Mounts.Locate(path); ok {
			to.Renewed[path] = m.Current(within)
		}
	}
	if c.resumed != nil {
		to.Resizable = c.inUse
	}
	to.Patches, err = ownSeeds(ctx, c, snap, locate)
	if err != nil {
		return images, err
	}
	if snap.Evidence != nil && len(snap.Evidence.HeldTokens) > 0 {
		tokens, err := edit.TokenPatches(dir.Images(), c.describe(match.Use{}).Tokens())
		if err != nil {
			return images, err
		}
		to.Patches = append(to.Patches, tokens...)
	}
	images.deferred, err = edit.Fit(dir.Images(), to)
	if profile.label != "" && images.deferred == nil {
		images.notes.HoldBack() // until its label has been checked
	}
	if err == nil {
		images.mounts, err = edit.Premount(dir.Images(), string(dir))
	}
	return images, err
}

// locator finds the container's files once laid is closed. The page files are there from the start.
func locator(b record.Bundle, laid <-chan struct{}) image.Locator {
	return func(path string) (dir, within string, err error) {
		m, within, inMount := b.Mounts.Locate(path)
		if m.Kind != mounts.Pages {
			<-laid
		}
		switch {
		case !inMount:
			return b.Rootfs, within, nil
		case m.Kind == mounts.Virtual:
			return "", "", fmt.Errorf("%q is in a file system that CRIU has yet to make", path)
		case within == ".":
			return filepath.Dir(m.Source), filepath.Base(m.Source), nil
		}
		return m.Source, within, nil
	}
}

// readNotes also declines a snapshot that no edit can make right.
func readNotes(ctx context.Context, c container, snap store.Snapshot, locate image.Locator) (edit.Notes, error) {
	notes, err := edit.ReadNotes(c.checkout.Dir().Images())
	if errors.Is(err, fs.ErrNotExist) {
		notes, err = lateNotes(ctx, snap, c.plan.Settings.PerPodEnv, locate)
	}
	if err == nil {
		err = notes.CheckClocks()
	}
	if refusal, ok := errors.AsType[criu.Refusal](err); ok {
		return notes, declined{reason.Unsupported.Because("snapshot %s cannot be restored: %v", snap.ID, refusal)}
	}
	return notes, err
}

// lateNotes are for a named snapshot of a release that took no notes.
func lateNotes(ctx context.Context, snap store.Snapshot, perPodEnv []string, locate image.Locator) (edit.Notes, error) {
	source, err := disk.Read[specs.Spec](snap.Dir.Spec())
	if err != nil {
		return edit.Notes{}, err
	}
	if source.Process == nil {
		return edit.Notes{}, errors.New("the snapshot's spec has no process")
	}
	variables := fingerprint.PerPodVariables(source.Process.Env, slices.Concat(snap.Settings.PerPodEnv, perPodEnv))
	return edit.LateNotes(ctx, snap.Dir.Images(), locate, snap.Created, variables)
}

// ownSeeds gives the clone's random generators their own state.
func ownSeeds(ctx context.Context, c container, snap store.Snapshot, locate image.Locator) ([]image.Patch, error) {
	if snap.Is(snapshot.Kept) {
		return nil, nil // there is one copy
	}
	found, err := reseed.ReadFindings(c.checkout.Dir().Generators())
	if errors.Is(err, fs.ErrNotExist) {
		found, err = lateGenerators(ctx, snap, locate)
	}
	if err != nil {
		return nil, err
	}
	// What the source's settings allow holds for its clones.
	if !snap.Settings.Allows(settings.SharedRandom) {
		if obstacle := match.JudgeUnproven(c.plan.Settings, found.Unproven).Outcome(); obstacle != nil {
			return nil, declined{*obstacle}
		}
	}
	return found.Patches()
}

// lateGenerators searches a snapshot whose capture did not, once for all its clones on this node.
func lateGenerators(ctx context.Context, snap store.Snapshot, locate image.Locator) (reseed.Findings, error) {
	if found, err := reseed.ReadFindings(snap.Dir.LateGenerators()); err == nil {
		return found, nil
	}
	found, err := reseed.Find(ctx, reseed.Dump{Dir: snap.Dir.Images(), Locate: locate, Started: snap.Started, Frozen: snap.Created})
	// An incomplete search is not kept, because another pod may have the file that this one lacks.
	if err == nil && !found.Incomplete {
		_ = disk.Write(snap.Dir.LateGenerators(), found) // or else the next clone searches again
	}
	return found, err
}
