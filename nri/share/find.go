package share

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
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
		return slices.DeleteFunc(entries, func(e *registry.Entry) bool { return s.expired(e.Manifest) }), err
	})
	if entries, _ := found.([]*registry.Entry); len(entries) > 0 || err == nil {
		return entries, nil
	}
	return nil, explain(err)
}

// findNamed also removes the node's older snapshots of a name that another node has used again.
func (s *Sharer) findNamed(namespace, name string, owner *string, containers []string) ([]*registry.Entry, error) {
	if owner == nil && s.Cluster.Configured() {
		return nil, reason.RegistryUnavailable.Because("the node does not know yet whether a PodSnapshot has the name %q; if this lasts, check that nodes may watch podsnapshots", name)
	} else if owner != nil && *owner != "" {
		return s.find(registry.ByOwner(namespace, *owner), containers)
	}
	entries, err := s.find(registry.ByName(namespace, name), containers)
	local, _ := s.store.In(namespace) // what cannot be listed cannot be restored
	for _, old := range local {
		if old.Name == name && !old.Owned() && slices.ContainsFunc(entries, func(e *registry.Entry) bool {
			return e.Manifest.Container == old.Container && e.Manifest.Created.After(old.Created) && len(s.Machine.Lacks(e.Manifest.Node)) == 0
		}) {
			err = errors.Join(err, s.store.DropName(old))
		}
	}
	return entries, err
}

// Anticipate starts the downloads that a pod is likely to need. It spares the registry where the node seems to have them.
func (s *Sharer) Anticipate(want exchange.Want) error {
	hinted := func(candidate store.Snapshot) bool {
		return candidate.Picked() && slices.Contains(want.Hints, candidate.Hint) && candidate.Trouble() == nil && !candidate.Expired(time.Now())
	}
	local, _ := s.store.In(want.Namespace) // what cannot be listed is fetched
	if len(s.incoming(want.Namespace, hinted)) > 0 || slices.ContainsFunc(local, hinted) {
		return nil
	}
	_, err := s.startDownloads(want)
	return err
}

// Prefetch returns once the node has the registry's newest snapshots.
func (s *Sharer) Prefetch(ctx context.Context, want exchange.Want) error {
	downloads, err := s.startDownloads(want)
	for _, d := range downloads {
		if failure := d.Wait(ctx); err == nil {
			err = failure
		}
	}
	return err
}

// startDownloads starts the downloads of the registry's newest snapshots, and returns them. There are none for what the node has.
func (s *Sharer) startDownloads(want exchange.Want) ([]*Download, error) {
	if want.Name == "" {
		return s.prefetchAutomatic(want)
	}
	owner := s.Cluster.Owner(want.Namespace, want.Name)
	local, _ := s.store.In(want.Namespace) // what cannot be listed is fetched
	if have := store.Named(local, want.Name, owner); len(have) > 0 && len(have) >= len(want.Containers) && have[0].Owned() {
		return nil, nil // a PodSnapshot never changes
	}
	entries, err := s.findNamed(want.Namespace, want.Name, owner, want.Containers)
	if err != nil {
		return nil, err
	}
	return s.fetchSuitable(entries)
}

func (s *Sharer) prefetchAutomatic(want exchange.Want) (downloads []*Download, err error) {
	var entries []*registry.Entry
	for _, hint := range want.Hints {
		if entries, err = s.find(registry.ByHint(want.Namespace, hint), want.Containers); err != nil {
			return nil, err
		} else if len(entries) > 0 {
			break
		}
	}
	return s.fetchSuitable(entries)
}

// fetchSuitable takes each container's newest snapshot that this machine can run.
func (s *Sharer) fetchSuitable(entries []*registry.Entry) (downloads []*Download, err error) {
	miss := snapshot.Absent.Because("the registry has no such snapshot")
	covered := map[string]bool{}
	for _, e := range entries {
		if e.Manifest.Retired() {
			continue
		}
		lacks := s.Machine.Lacks(e.Manifest.Node)
		if e.Manifest.Is(snapshot.Automatic) && e.Manifest.Node.Shape() != s.Machine.Shape() {
			lacks = append(lacks, "the number of CPUs, the page size or the cgroup version")
		}
		if len(lacks) > 0 {
			miss = snapshot.Differs.Because("snapshot %s in the registry does not fit this node: %s", e.ID, lacks)
		} else if !covered[e.Manifest.Container] {
			covered[e.Manifest.Container] = true
			d, fetchErr := s.fetch(e)
			if err = cmp.Or(err, fetchErr); d != nil {
				downloads = append(downloads, d)
			}
		}
	}
	if len(covered) == 0 {
		return nil, miss
	}
	return downloads, err
}

// Obtain starts or joins the download of the snapshot that fits a container, in the order of
// [store.Store.Find]. It returns nil if the node has that one.
func (s *Sharer) Obtain(p record.Plan, found record.Result) (*Download, error) {
	var firstMiss error
	for _, q := range p.Query(found).Attempts(p.Request) {
		if q.Source == nil && s.has(q) {
			return nil, nil
		}
		d, err := s.obtain(q, func() ([]*registry.Entry, error) {
			if q.Source != nil {
				return s.findNamed(q.Namespace, q.Source.Name, q.Owner, []string{q.SourceContainer()})
			}
			return s.find(registry.ByKey(q.Namespace, p.Key(found)), []string{q.Container})
		})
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

func (s *Sharer) obtain(q store.Query, lookUp func() ([]*registry.Entry, error)) (*Download, error) {
	fits := func(candidate store.Snapshot) bool {
		_, err := q.Among([]store.Snapshot{candidate})
		return err == nil
	}
	if running := s.incoming(q.Namespace, fits); len(running) > 0 {
		return running[0], nil
	}
	entries, err := lookUp()
	if err != nil {
		slog.Warn("a look-up in the registry has failed", "namespace", q.Namespace, "error", err)
		return nil, err
	}
	var candidates []store.Snapshot
	for _, e := range entries {
		if candidates = append(candidates, store.Described(e.Descriptor)); fits(store.Described(e.Descriptor)) {
			return s.fetch(e)
		}
	}
	if _, err = q.Among(candidates); len(candidates) > 0 {
		return nil, fmt.Errorf("in the registry, %w", err)
	}
	return nil, snapshot.Absent.Because("the registry has none either")
}

// Incoming lists a namespace's snapshots that are on their way.
func (s *Sharer) Incoming(namespace string) (snapshots []store.Snapshot) {
	for _, d := range s.incoming(namespace, func(store.Snapshot) bool { return true }) {
		snapshots = append(snapshots, d.Snapshot)
	}
	return snapshots
}

func (s *Sharer) incoming(namespace string, wanted func(store.Snapshot) bool) (found []*Download) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.downloads {
		if d.Namespace == namespace && wanted(d.Snapshot) {
			found = append(found, d)
		}
	}
	slices.SortFunc(found, func(a, b *Download) int { return b.Created.Compare(a.Created) })
	return found
}
