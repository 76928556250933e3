package registry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-dev/rekindle/plugin/fingerprint"
)

const (
	lookUpsAtOnce = 4
	// maxMatches is far above the containers of a pod times the kinds of node in a cluster.
	maxMatches = 256
	maxTags    = 200_000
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
	tags, err := s.tags(ctx, string(subject))
	if err != nil {
		return nil, err
	}
	return s.getAll(ctx, tags[:min(len(tags), maxMatches)])
}

func (s *Session) getAll(ctx context.Context, tags []string) ([]*Entry, error) {
	entries, failures := make([]*Entry, len(tags)), make([]error, len(tags))
	var group errgroup.Group
	group.SetLimit(lookUpsAtOnce)
	for i, tag := range tags {
		group.Go(func() error {
			entries[i], failures[i] = s.get(ctx, tag)
			return nil
		})
	}
	_ = group.Wait() // each has its own error
	entries = slices.DeleteFunc(entries, func(e *Entry) bool { return e == nil })
	slices.SortFunc(entries, func(a, b *Entry) int { return b.Manifest.Created.Compare(a.Manifest.Created) })
	return entries, cmp.Or(failures...)
}

// tags reads every page, because not every registry lists in order or takes a tag as last.
func (s *Session) tags(ctx context.Context, prefixes ...string) (matching []string, err error) {
	lister, err := s.origin.puller.Lister(ctx, s.origin.Repository)
	if notFound(err) {
		return nil, nil // nothing has been pushed yet
	}
	for seen := 0; err == nil && lister.HasNext(); {
		page, err := lister.Next(ctx)
		if err != nil {
			return nil, err
		}
		if seen += max(len(page.Tags), 100); seen > maxTags {
			return nil, fmt.Errorf("the repository has over %d tags; give Rekindle one of its own", maxTags)
		}
		for _, tag := range page.Tags {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(tag, prefix) }) {
				matching = append(matching, tag)
			}
		}
	}
	return matching, err
}
