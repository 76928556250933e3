package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// Query describes a container that looks for a snapshot.
type Query struct {
	Namespace, Container string
	// Source is nil for an automatic snapshot.
	Source *settings.Source
	// Owner is the UID of the PodSnapshot that has Source's name, or "" for none. It is nil if that is not known.
	Owner       *string
	Fingerprint fingerprint.Fingerprint
	Evidence    snapshot.Evidence
	Facts       snapshot.Facts
	Settings    settings.Container
	Node        fingerprint.Node
	// Revoked holds the IDs of snapshots that do not count.
	Revoked []string
	// OnlyBaked passes over the other automatic snapshots.
	OnlyBaked bool
}

// Key is that of the automatic snapshots which may fit.
func (q Query) Key() string {
	return snapshot.Manifest{Settings: q.Settings, Fingerprint: q.Fingerprint}.Key()
}

// automatic returns the queries for an automatic snapshot. A baked one outlasts a restart of the workload.
func (q Query) automatic() []Query {
	q.Source = nil
	baked := q
	baked.OnlyBaked = true
	var restarted bool
	baked.Fingerprint, restarted = q.Fingerprint.BeforeRestart()
	if restarted && !q.Settings.HasUnseenInputs() {
		return []Query{q, baked}
	}
	return []Query{q}
}

// Attempts returns the queries that a pod's annotations lead to, in their order: by name, and then automatic.
// A pod that must not start cold takes no automatic snapshot in place of the one that it names.
func (q Query) Attempts(request settings.Pod) []Query {
	named := q
	named.Source = request.RestoreFrom
	switch {
	case request.RestoreFrom == nil && request.Mode == settings.ModeAuto:
		return q.automatic()
	case request.RestoreFrom == nil:
		return nil
	case request.Mode == settings.ModeAuto && q.Settings.OnRestoreFailure != settings.Fail:
		return append([]Query{named}, q.automatic()...)
	}
	return []Query{named}
}

// Find returns the snapshot of the first of q's attempts that has one, or else the first attempt's error.
func (s Store) Find(request settings.Pod, q Query) (Snapshot, error) {
	var firstMiss error
	for _, attempt := range q.Attempts(request) {
		snap, miss := s.Match(attempt)
		if miss == nil {
			return snap, nil
		}
		if firstMiss == nil {
			firstMiss = miss
		}
	}
	if firstMiss != nil {
		return Snapshot{}, firstMiss
	}
	return Snapshot{}, reason.NotRequested.Because("no restore was asked for; set %s to restore a snapshot by name",
		settings.AnnotationRestoreFrom)
}

// Match returns the newest snapshot that fits. Otherwise the error is a [snapshot.Error] about the
// closest one, and a snapshot that fits but is expired or quarantined comes with it.
func (s Store) Match(q Query) (Snapshot, error) {
	snapshots, err := s.In(q.Namespace)
	if err != nil {
		return Snapshot{}, err
	}
	// A snapshot that could not be read when its name was used again has not been removed.
	if newest := slices.IndexFunc(snapshots, q.considers); q.Source != nil && newest >= 0 {
		snapshots = snapshots[:newest+1]
	}
	return q.Among(snapshots)
}

// Among is [Store.Match] for a namespace's snapshots from anywhere, the newest first.
func (q Query) Among(snapshots []Snapshot) (Snapshot, error) {
	var unreadable error
	var closest Snapshot
	var fewest fingerprint.Differences
	for _, snap := range snapshots {
		if snap.Unreadable != nil {
			unreadable = *snap.Unreadable
			continue
		}
		if !q.considers(snap) {
			continue
		}
		differences := q.differences(snap)
		if len(differences) == 0 {
			return snap, q.usable(snap)
		}
		if q.isRelatedTo(snap) && (fewest == nil || len(differences) < len(fewest)) {
			closest, fewest = snap, differences
		}
	}
	switch {
	case fewest != nil:
		return Snapshot{}, snapshot.Differs.Because("the closest snapshot, %s of pod %s, does not fit: %s",
			closest.ID, closest.Pod, fewest)
	case unreadable != nil:
		return Snapshot{}, unreadable
	case q.Source == nil:
		return Snapshot{}, snapshot.Absent.Because("this node has no snapshot of the container yet")
	}
	return Snapshot{}, snapshot.Absent.Because(
		"this node has no snapshot %q of a container %q in namespace %s; check %s, or capture one with %s",
		q.Source.Name, q.SourceContainer(), q.Namespace, settings.AnnotationRestoreFrom, settings.AnnotationCheckpoint)
}

// SourceContainer is the name of the container whose snapshot a query by name looks for.
func (q Query) SourceContainer() string { return cmp.Or(q.Source.Container, q.Container) }

// isRelatedTo reports whether the snapshot was meant for the container, so that what differs is worth telling.
func (q Query) isRelatedTo(s Snapshot) bool {
	switch {
	case q.Source != nil:
		return true
	case q.Facts.Workload == "" && s.Workload == "":
		return !q.Fingerprint.Unrelated(s.Fingerprint)
	}
	return q.Facts.Workload == s.Workload && q.Container == s.Container
}

func (q Query) considers(s Snapshot) bool {
	if slices.Contains(q.Revoked, s.ID) {
		return false
	}
	if q.Source == nil {
		return s.Picked() && (s.Baked || !q.OnlyBaked)
	}
	return s.GoesBy(q.Source.Name, q.Owner) && s.Container == q.SourceContainer()
}

func (q Query) differences(s Snapshot) fingerprint.Differences {
	c := match.Container{
		Use: match.Use{Automatic: q.Source == nil}, Facts: q.Facts, Settings: q.Settings, Fingerprint: q.Fingerprint, Node: q.Node,
	}
	return match.Compare(c, q.Evidence, s.Manifest)
}

func (q Query) usable(s Snapshot) error {
	if err := s.Trouble(); err != nil {
		return err
	}
	if q.Source == nil && s.Expired(time.Now()) {
		return snapshot.Expired.Because("snapshot %s is older than maxAge; the next capture replaces it", s.ID)
	}
	return nil
}

// Named picks the newest snapshot of each container that goes by a name, from a list with the newest first.
func Named(snapshots []Snapshot, name string, owner *string) []Snapshot {
	var newest []Snapshot
	seen := map[string]bool{}
	for _, s := range snapshots {
		if s.Unreadable == nil && s.GoesBy(name, owner) && !seen[s.Container] {
			seen[s.Container] = true
			newest = append(newest, s)
		}
	}
	return newest
}

// Covers reports whether a container that starts as the other snapshot's source did would restore m unasked.
// An equal key is not enough for that, because it leaves out what the source found.
func Covers(m, other snapshot.Manifest) bool {
	if !m.Picked() || !other.Picked() || m.Key() != other.Key() || other.Baked && !m.Baked {
		return false
	}
	c := match.Container{Use: match.Use{Automatic: true}, Settings: other.Settings, Fingerprint: other.Fingerprint, Node: m.Node}
	return len(match.Compare(c, *other.Evidence, m)) == 0
}
