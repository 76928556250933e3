package snapshot

// Kind says which pods restore a snapshot. It is a set, because one capture can serve two purposes.
type Kind uint8

// The kinds.
const (
	// Automatic snapshots are restored by every pod that they fit.
	Automatic Kind = 1 << iota
	// Named snapshots are restored by the pods that name them.
	Named
	// Kept snapshots are restored once, by the successor of the pod that was stopped for them. They are of no other kind.
	Kept
)

// Kind returns all that the snapshot is.
func (m Manifest) Kind() Kind {
	var kind Kind
	if m.Automatic {
		kind |= Automatic
	}
	if m.Name != "" {
		kind |= Named
	}
	if m.KeptIn != nil {
		kind |= Kept
	}
	return kind
}

// Is reports whether the snapshot is of a kind, whatever else it is.
func (m Manifest) Is(kind Kind) bool { return m.Kind()&kind != 0 }

// Picked reports whether a container that the snapshot fits restores it unasked.
func (m Manifest) Picked() bool { return m.Is(Automatic) && m.Evidence != nil }

// Retired reports whether nothing leads to the snapshot any more: it has neither evidence nor a name.
func (m Manifest) Retired() bool { return m.Kind() == Automatic && m.Evidence == nil }

// Owned reports whether the snapshot belongs to a PodSnapshot, and so never changes and goes with it.
func (m Manifest) Owned() bool { return m.Request != "" }

// Expires reports whether age, a newer snapshot or a changed ClusterLifecycle ends the snapshot.
func (m Manifest) Expires() bool { return !m.Is(Named | Kept) }

// Evictable reports whether the node may drop the snapshot for room, because it can be captured or fetched again.
func (m Manifest) Evictable() bool { return !m.Is(Named|Kept) || m.Is(Named) && m.Origin == Fetched }

// Shareable reports whether the snapshot may serve other nodes. What it read from a host volume is
// this node's own, unless the user has asked for just this snapshot.
func (m Manifest) Shareable() bool { return m.Is(Named|Kept) || !m.HostMounts }

// MayBeOverwritten reports whether the snapshot is the copy of a name that another node may have used again.
func (m Manifest) MayBeOverwritten() bool {
	return m.Origin == Fetched && m.Kind() == Named && !m.Owned()
}

// GoesBy reports whether a name still stands for the snapshot. owner is the UID of the PodSnapshot that has the
// name, "" for none, or nil if that is not known. Only the node that captured a PodSnapshot is told of its deletion.
func (m Manifest) GoesBy(name string, owner *string) bool {
	if owner == nil {
		return m.Name == name && (!m.Owned() || m.Origin == Captured)
	}
	return m.Name == name && m.Request == *owner
}
