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
}

// Find returns the snapshot that a pod's annotations lead to: the named one, or else an automatic one.
func (s Store) Find(request settings.Pod, onFailure settings.FailurePolicy, q Query) (Snapshot, error) {
	var namedMiss error
	if q.Source = request.RestoreFrom; q.Source != nil {
		snapshot, err := s.Match(q)
		if err == nil || request.Mode != settings.ModeAuto || onFailure == settings.Fail {
			return snapshot, err
		}
		namedMiss, q.Source = err, nil
	}
	if request.Mode != settings.ModeAuto {
		return Snapshot{}, reason.NotRequested.Because("no restore was asked for; set %s to restore a snapshot by name", settings.AnnotationRestoreFrom)
	}
	snapshot, err := s.Match(q)
	if err != nil {
		err = cmp.Or(namedMiss, err)
	}
	return snapshot, err
}

// Match returns the newest snapshot that fits. Otherwise the error is a [reason.Outcome] about the
// closest one, and a snapshot that fits but is expired or quarantined comes with it.
func (s Store) Match(q Query) (Snapshot, error) {
	snapshots, err := s.In(q.Namespace)
	if err != nil {
		return Snapshot{}, err
	}
	return q.Among(snapshots)
}

// Among is [Store.Match] for a namespace's snapshots from anywhere, the newest first.
func (q Query) Among(snapshots []Snapshot) (Snapshot, error) {
	var miss *reason.Outcome
	var closest fingerprint.Differences
	for _, snapshot := range snapshots {
		if snapshot.Unreadable != nil {
			miss = cmp.Or(miss, snapshot.Unreadable)
			continue
		}
		if !q.considers(snapshot) {
			continue
		}
		differences := q.differences(snapshot)
		if len(differences) == 0 {
			return snapshot, q.usable(snapshot)
		}
		if (q.Source != nil || !q.Fingerprint.Unrelated(snapshot.Fingerprint)) && (closest == nil || len(differences) < len(closest)) {
			closest = differences
			miss = new(reason.SnapshotMismatch.Because("the closest snapshot, %s of pod %s, does not fit: %s", snapshot.ID, snapshot.Pod, differences))
		}
	}
	return Snapshot{}, *cmp.Or(miss, new(q.none()))
}

func (q Query) considers(s Snapshot) bool {
	if q.Source == nil {
		return s.Picked()
	}
	return s.GoesBy(q.Source.Name, q.Owner) && s.Container == cmp.Or(q.Source.Container, q.Container)
}

// GoesBy reports whether a name still stands for the snapshot. owner is as in [Query]. The node that
// captured a PodSnapshot is told of its deletion, and one that fetched it must know.
func (s Snapshot) GoesBy(name string, owner *string) bool {
	if owner == nil {
		return s.Name == name && (s.Request == "" || s.Origin == "")
	}
	return s.Name == name && s.Request == *owner
}

func (q Query) differences(s Snapshot) fingerprint.Differences {
	c := match.Container{
		Use: match.Use{Automatic: q.Source == nil}, Facts: q.Facts, Settings: q.Settings, Fingerprint: q.Fingerprint, Node: q.Node,
	}
	return match.Compare(c, q.Evidence, s.Manifest)
}

func (q Query) usable(s Snapshot) error {
	switch {
	case s.Health.Quarantine != nil:
		return *s.Health.Quarantine
	case q.Source == nil && s.Expired(time.Now()):
		return reason.SnapshotExpired.Because("snapshot %s is older than maxAge; the next capture replaces it", s.ID)
	}
	return nil
}

func (q Query) none() reason.Outcome {
	if q.Source == nil {
		return reason.NoSnapshot.Because("this node has no snapshot of the container yet")
	}
	return reason.NoSnapshot.Because("this node has no snapshot %q of a container %q in namespace %s; check %s, or capture one with %s",
		q.Source.Name, cmp.Or(q.Source.Container, q.Container), q.Namespace, settings.AnnotationRestoreFrom, settings.AnnotationCheckpoint)
}

// Named picks the newest snapshot of each container that goes by a name, from a list with the newest first.
func Named(snapshots []Snapshot, name string, owner *string) []Snapshot {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(snapshots), func(s Snapshot) bool {
		skip := s.Unreadable != nil || !s.GoesBy(name, owner) || seen[s.Container]
		seen[s.Container] = seen[s.Container] || !skip
		return skip
	})
}

// Covers reports whether a container that starts as the other snapshot's source did would restore m unasked.
// An equal key is not enough for that, because it leaves out what the source found.
func Covers(m, other snapshot.Manifest) bool {
	if !m.Picked() || !other.Picked() || m.Key() != other.Key() {
		return false
	}
	c := match.Container{Use: match.Use{Automatic: true}, Settings: other.Settings, Fingerprint: other.Fingerprint, Node: m.Node}
	return len(match.Compare(c, *other.Evidence, m)) == 0
}
