package share

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// lookUpLimit is longer than a pod waits, so that a slow registry still serves the next one.
const lookUpLimit = time.Minute

// find asks the registry once for all who want to know at the same time.
func (s *Sharer) find(subject registry.Subject, containers []string) ([]*registry.Entry, error) {
	if off := s.Cluster.Disabled(); off != nil {
		return nil, *off
	}
	found, err, _ := s.lookUps.Do(fmt.Sprint(subject, containers), func() (any, error) {
		ctx, cancel := context.WithTimeout(s.ctx, lookUpLimit)
		defer cancel()
		session, err := s.registry.Open()
		if err != nil {
			return nil, err
		}
		entries, err := session.Find(ctx, subject, containers, s.Machine)
		return slices.DeleteFunc(entries, s.ended), err
	})
	if entries, _ := found.([]*registry.Entry); len(entries) > 0 || err == nil {
		return entries, nil
	}
	return nil, explain(err)
}

// findNamed also removes the node's older snapshots of a name that another node has used again.
func (s *Sharer) findNamed(namespace, name string, owner *string, containers []string) ([]*registry.Entry, error) {
	if owner == nil && s.Cluster.Configured() {
		return nil, reason.RegistryUnavailable.Because("the node does not know yet whether a PodSnapshot has the name %q; "+
			"if this lasts, check that nodes may watch podsnapshots", name)
	}
	if owner != nil && *owner != "" {
		return s.find(registry.ByOwner(namespace, *owner), containers)
	}
	entries, err := s.find(registry.ByName(namespace, name), containers)
	local, _ := s.store.In(namespace) // what cannot be listed cannot be restored
	for _, old := range local {
		replaces := func(e *registry.Entry) bool {
			return tookName(e.Manifest, old.Manifest) && len(s.Machine.Lacks(e.Manifest.Node)) == 0
		}
		if slices.ContainsFunc(entries, replaces) {
			err = errors.Join(err, s.store.DropName(old))
		}
	}
	return entries, err
}

// obtain starts or joins the download of the snapshot that fits a container, in the order of
// [store.Store.Find]. It returns nil if the node has that one.
func (s *Sharer) obtain(p record.Plan, found record.Result) (*download, error) {
	var firstMiss error
	for _, q := range p.Query(found).Attempts(p.Request) {
		if q.Source == nil && s.has(q) {
			return nil, nil
		}
		d, err := s.fetchFitting(q)
		if err == nil {
			return d, nil
		}
		if s.has(q) {
			return nil, err // the runtime must know that the node's copy is not confirmed
		}
		if firstMiss == nil {
			firstMiss = err
		}
	}
	return nil, firstMiss
}

func (s *Sharer) has(q store.Query) bool {
	_, miss := s.store.Match(q)
	return miss == nil
}

// fetchFitting looks by the query's name, or else by the fingerprint's key.
func (s *Sharer) fetchFitting(q store.Query) (_ *download, err error) {
	fits := func(candidate store.Snapshot) bool {
		_, err := q.Among([]store.Snapshot{candidate})
		return err == nil
	}
	for _, d := range s.downloadsOf(q.Namespace) {
		if fits(d.Snapshot) {
			return d, nil
		}
	}
	var entries []*registry.Entry
	if q.Source != nil {
		entries, err = s.findNamed(q.Namespace, q.Source.Name, q.Owner, []string{q.SourceContainer()})
	} else {
		entries, err = s.find(registry.ByKey(q.Namespace, q.Key()), []string{q.Container})
	}
	if err != nil {
		slog.Warn("a look-up in the registry has failed", "namespace", q.Namespace, "error", err)
		return nil, err
	}
	if len(entries) == 0 {
		return nil, snapshot.Absent.Because("the registry has none either")
	}
	var candidates []store.Snapshot
	for _, e := range entries {
		candidate := store.Described(e.Descriptor)
		if fits(candidate) {
			return s.fetch(e)
		}
		candidates = append(candidates, candidate)
	}
	_, miss := q.Among(candidates)
	return nil, fmt.Errorf("in the registry, %w", miss)
}
