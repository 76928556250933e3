package match

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Reading a volume delays a cold start too, so each of these is a bound on that.
const (
	// maxEntries is far above a model's directory, and takes a local disk some tenths of a second.
	maxEntries = 100_000
	// maxScratchBytes is the most content that is read of an emptyDir, and maxInlineBytes of a volume that a driver makes.
	maxScratchBytes = 2 << 30
	maxInlineBytes  = 64 << 20
	longestReading  = 5 * time.Second
	// These hold for a pod's kept state, whose volume may be a home with many installed packages.
	maxKeptEntries     = 5_000_000
	longestKeptReading = time.Minute
)

// read does not wait for a file system that hangs, as NFS and FUSE can.
func read(limit time.Duration, summarize func(context.Context) (files.Summary, error)) snapshot.Reading {
	late := fmt.Errorf("reading it takes over %v", limit)
	ctx, cancel := context.WithTimeoutCause(context.Background(), limit, late)
	defer cancel()
	done := make(chan snapshot.Reading, 1)
	go func() {
		summary, err := summarize(ctx)
		if err != nil {
			done <- snapshot.Reading{Failure: fmt.Sprintf("%.200v", err)}
			return
		}
		done <- snapshot.Reading{Summary: summary}
	}()
	select {
	case reading := <-done:
		return reading
	case <-ctx.Done():
		return snapshot.Reading{Failure: late.Error()}
	}
}

func (c Container) treeOf(m mounts.Mount) files.Tree {
	tree := files.Tree{Source: m.Source}
	for _, other := range c.Mounts {
		if within, nested := strings.CutPrefix(other.Path, m.Path+"/"); nested {
			tree.MountPoints = append(tree.MountPoints, within)
		}
	}
	return tree
}

func (c Container) describe(destination string) string {
	v := c.VolumeAt(destination)
	if v.Name == v.Path {
		return fmt.Sprintf("the volume at %.200q", v.Path)
	}
	return fmt.Sprintf("the volume %s at %.200q", v.Name, v.Path)
}

func (c Container) ignoring(destination string) settings.Vouch {
	return settings.Vouch{IgnoreVolume: c.VolumeAt(destination).Name}
}
