package match

import (
	"context"
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// An emptyDir and /dev/shm are captured, and a restore repeats what the source's start did to them.
// That is right only where the clone finds what the source found, and only the source has written since.

// isScratch leaves out the image's own volumes, which start alike in each container.
func isScratch(m mounts.Mount) bool { return m.Kind == mounts.Scratch && !m.FromImage }

func (c Container) readScratch(m mounts.Mount) snapshot.Reading {
	return read(longestReading, func(ctx context.Context) (files.Summary, error) {
		return files.SummarizeContent(ctx, c.treeOf(m), files.Limits{Entries: maxEntries, Bytes: maxScratchBytes})
	})
}

func recordScratch(c Container, e *snapshot.Evidence) {
	for _, m := range c.Mounts {
		if !isScratch(m) {
			continue
		}
		tree := snapshot.Tree{Destination: m.Destination, Ignored: c.Ignores(m.Destination)}
		if !tree.Ignored {
			tree.Start = c.readScratch(m)
		}
		e.Scratch = append(e.Scratch, tree)
	}
}

func recheckScratch(c Container, e *snapshot.Evidence) {
	var trees snapshot.Trees
	for _, m := range c.Mounts {
		if !isScratch(m) {
			continue
		}
		tree := snapshot.Tree{Destination: m.Destination, Ignored: c.Ignores(m.Destination), Start: e.Scratch.At(m.Destination).Start}
		// The reading costs time in the freeze. For a volume that began empty and is the container's alone, it decides nothing.
		needed := c.Automatic && c.otherWriters(m) != "" || c.Standing.Frozen && (!c.Automatic || !tree.Start.Empty)
		if needed && !tree.Ignored {
			tree.Freeze = c.readScratch(m)
		}
		trees = append(trees, tree)
	}
	e.Scratch = trees
}

// otherWriters names whoever else can write to a volume while the container runs, or is "".
func (c Container) otherWriters(m mounts.Mount) string {
	neighbours := c.Neighbours || c.Standing != nil && c.Standing.Neighbours
	if writers := c.VolumeAt(m.Destination).Writers; len(writers) > 0 {
		return "container " + strings.Join(writers, " or ")
	}
	if neighbours && (m.PodShm || !c.Declared && !m.Control) {
		return "another container of the pod"
	}
	return ""
}

func judgeScratch(c Container, e snapshot.Evidence) []Obstacle {
	if !c.Automatic {
		return nil
	}
	var found []Obstacle
	for _, m := range c.Mounts {
		tree := e.Scratch.At(m.Destination)
		if tree.Destination == "" || c.Ignores(m.Destination) {
			continue
		}
		writers := c.otherWriters(m)
		rechecked := tree.Freeze != snapshot.Reading{}
		switch {
		case tree.Start.Failure != "":
			found = append(found, c.notCompared(m.Destination, tree.Start.Failure))
		case c.Capture && c.Restarted && !tree.Start.Empty:
			stored := obstacle(reason.InService,
				"it restarted with files in %s, which are this pod's own; the next new pod is captured",
				c.describe(m.Destination))
			found = append(found, stored)
		case writers != "" && rechecked && !tree.Freeze.Equal(tree.Start):
			changed := obstacle(reason.VolumeChanged,
				"%s changed while it started, and %s can write there; if that only reads, mount it readOnly there",
				c.describe(m.Destination), writers)
			found = append(found, changed.unless(c.ignoring(m.Destination)))
		}
	}
	return found
}

func compareScratch(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	var differences fingerprint.Differences
	for _, tree := range own.Scratch {
		if !tree.Ignored && !c.fitsScratch(tree, s) {
			differences = append(differences, fingerprint.Content(tree.Destination).String())
		}
	}
	return differences
}

func (c Container) fitsScratch(own snapshot.Tree, s snapshot.Manifest) bool {
	if s.Evidence == nil {
		// The restore finds out whether an init container's files are the snapshot's.
		return own.Start.Empty || !c.Restarted
	}
	theirs := s.Evidence.Scratch.At(own.Destination)
	// Many entrypoints take an empty volume's root for their own, and a restart finds it so.
	bothEmpty := own.Start.Empty && theirs.Start.Empty
	if theirs.Ignored || bothEmpty || own.Start.Equal(theirs.Start) {
		return true
	}
	// A pod that names a snapshot asks for its files. It gets them where that undoes nothing of its own.
	untouched := own.Start.Empty && !c.Restarted
	return !c.Automatic && (untouched || own.Start.Equal(theirs.Freeze))
}
