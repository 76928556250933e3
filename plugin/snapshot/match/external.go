package match

import (
	"context"
	"errors"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// A process remembers files that it has closed, and a restore cannot roll back a volume that outlives
// the pod. So an automatic snapshot needs each to be the same at its source's create, at the freeze and
// at the clone's create. One with a name needs it as at the freeze.

func (c Container) readExternal(m mounts.Mount) snapshot.Reading {
	if m.Driver {
		return read(longestReading, func(ctx context.Context) (files.Summary, error) {
			return files.SummarizeDriver(ctx, c.treeOf(m))
		})
	}
	if c.Kept {
		return c.readKept(m)
	}
	return read(longestReading, func(ctx context.Context) (files.Summary, error) {
		if c.VolumeAt(m.Destination).PerPod {
			// Its files are new in each pod, so only their bytes can show them to be the same.
			summary, err := files.SummarizeContent(ctx, c.treeOf(m), files.Limits{Entries: maxEntries, Bytes: maxInlineBytes})
			if !errors.Is(err, files.ErrTooManyBytes) {
				return summary, err
			}
		}
		return files.SummarizeMetadata(ctx, c.treeOf(m), maxEntries)
	})
}

// readKept has wider limits, since a refusal would cost the user's work and not only a warm start.
func (c Container) readKept(m mounts.Mount) snapshot.Reading {
	return read(longestKeptReading, func(ctx context.Context) (files.Summary, error) {
		// The next node must find what was written, and a network file system sets the times only then.
		if c.Capture && !m.ReadOnly() {
			if err := files.Flush(m.Source); err != nil {
				return files.Summary{}, err
			}
		}
		return files.SummarizeWrites(ctx, c.treeOf(m), maxKeptEntries)
	})
}

// skips reports whether a volume is left out of the evidence. To kept state,
// one that a driver fills for each pod is like a Secret.
func (c Container) skips(m mounts.Mount) bool {
	inUse, _ := c.InUse(m)
	return c.Ignores(m.Destination) || inUse || c.Kept && c.VolumeAt(m.Destination).PerPod && m.ReadOnly()
}

func recordExternal(c Container, e *snapshot.Evidence) {
	for _, m := range c.Mounts {
		if !m.Outlives() {
			continue
		}
		tree := snapshot.Tree{Destination: m.Destination, Ignored: c.skips(m)}
		// A container that can only be captured by name has no need of it.
		if !tree.Ignored && (c.Automatic || !c.Capture) {
			tree.Start = c.readExternal(m)
		}
		e.External = append(e.External, tree)
	}
}

func recheckExternal(c Container, e *snapshot.Evidence) {
	var trees snapshot.Trees
	for _, m := range c.Mounts {
		if !m.Outlives() {
			continue
		}
		tree := snapshot.Tree{
			Destination: m.Destination, Ignored: c.skips(m), Start: e.External.At(m.Destination).Start,
		}
		if !tree.Ignored && (!c.Kept || c.Standing.Frozen) {
			tree.Freeze = c.readExternal(m)
		}
		trees = append(trees, tree)
	}
	e.External = trees
}

func judgeExternal(c Container, e snapshot.Evidence) []Obstacle {
	var found []Obstacle
	for _, v := range c.Volumes {
		if v.Block && !c.Ignores(v.Path) {
			found = append(found, c.notCompared(v.Path, "it is a raw block device"))
		}
		if c.Kept && v.PerPod && !v.ReadOnly && !c.Ignores(v.Path) {
			found = append(found, c.notCompared(v.Path, "it is made anew for each pod, so a successor would lack its files"))
		}
	}
	for _, tree := range e.External {
		if c.Ignores(tree.Destination) {
			continue
		}
		switch {
		case tree.Freeze.Failure != "":
			found = append(found, c.notCompared(tree.Destination, tree.Freeze.Failure))
		case c.Automatic && tree.Start.Failure != "":
			found = append(found, c.notCompared(tree.Destination, tree.Start.Failure))
		case c.Automatic && tree.Freeze.Digest != "" && !tree.Freeze.Equal(tree.Start):
			changed := obstacle(reason.VolumeChanged, "%s changed while it started, so no later pod finds what it found",
				c.describe(tree.Destination))
			found = append(found, changed.unless(c.ignoring(tree.Destination)))
		}
	}
	return found
}

func (c Container) notCompared(destination, cause string) Obstacle {
	found := obstacle(reason.VolumeNotCompared, "the process may remember %s, which cannot be compared: %s",
		c.describe(destination), cause)
	return found.unless(c.ignoring(destination))
}

func compareExternal(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	var differences fingerprint.Differences
	for _, tree := range own.External {
		if !tree.Ignored && !c.fitsExternal(tree, s) {
			differences = append(differences, fingerprint.Content(tree.Destination).String())
		}
	}
	return differences
}

func (c Container) fitsExternal(own snapshot.Tree, s snapshot.Manifest) bool {
	if s.Evidence != nil {
		theirs := s.Evidence.External.At(own.Destination)
		return theirs.Ignored || own.Start.Equal(theirs.Freeze)
	}
	// Without evidence, the volume's own times must show that nothing has touched it since.
	sameVolume := c.Fingerprint.SameSource(s.Fingerprint, own.Destination)
	return sameVolume && own.Start.Digest != "" && own.Start.Changed.Before(s.Created)
}
