package registry

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const (
	lookUpsAtOnce = 4
	// maxMatches is far above the containers of a pod times the kinds of node in a cluster.
	maxMatches = 256
)

// Find returns a subject's snapshots, the newest first. It tries the tags that those containers
// would have from this kind of node, and lists the repository only if none of them is there. With
// an error it still returns those that it could verify.
func (s *Session) Find(ctx context.Context, subject Subject, containers []string, node fingerprint.Node) ([]*Entry, error) {
	var likely []string
	for _, container := range containers {
		likely = append(likely, subject.Tag(container, node))
	}
	found, err := s.getAll(ctx, likely)
	if len(found) > 0 || err != nil || subject.named() && len(likely) > 0 {
		return found, err
	}
	tags, err := s.origin.tags(ctx, string(subject))
	if err != nil {
		return nil, err
	}
	return s.getAll(ctx, tags[:min(len(tags), maxMatches)])
}

func (s *Session) getAll(ctx context.Context, tags []string) ([]*Entry, error) {
	entries := make([]*Entry, len(tags))
	var group errgroup.Group
	group.SetLimit(lookUpsAtOnce)
	for i, tag := range tags {
		group.Go(func() (err error) {
			entries[i], err = s.get(ctx, tag)
			return err
		})
	}
	err := group.Wait()
	entries = slices.DeleteFunc(entries, func(e *Entry) bool { return e == nil })
	slices.SortFunc(entries, func(a, b *Entry) int { return b.Manifest.Created.Compare(a.Manifest.Created) })
	return entries, err
}

// HasPlaceOf reports whether the registry has a snapshot, or another that has taken its tag.
func (s *Session) HasPlaceOf(ctx context.Context, own store.Snapshot) (bool, error) {
	e, err := s.get(ctx, ownTag(own))
	return e != nil, err
}
