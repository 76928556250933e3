package registry

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// A Subject is what several snapshots may be found by. Their tags begin with it.
type Subject string

func hash(length int, parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))[:length]
}

func subject(kind string, parts ...string) Subject {
	return Subject(kind + "-" + hash(32, parts...) + "-")
}

// ByKey finds the automatic snapshots of a fingerprint's key.
func ByKey(namespace, key string) Subject { return subject("auto", namespace, key) }

// ByHint finds the automatic snapshots of a pod template's hash.
func ByHint(namespace, hint string) Subject { return subject("hint", namespace, hint) }

// ByOwner finds the snapshots of a PodSnapshot's UID.
func ByOwner(namespace, uid string) Subject { return subject("owned", namespace, uid) }

// ByName finds the snapshots that an annotation has named.
func ByName(namespace, name string) Subject { return subject("named", namespace, name) }

// ByID finds a kept snapshot. Each has a tag of its own, so that a late push cannot take a newer one's.
func ByID(namespace, id string) Subject { return subject("kept", namespace, id) }

// Tag returns the tag of a container's snapshot from a kind of node. A name stands for one snapshot, whichever node took it.
func (s Subject) Tag(container string, node fingerprint.Node) string {
	if s.named() {
		return string(s) + hash(16, container)
	}
	return string(s) + hash(16, container, node.Kind())
}

func (s Subject) named() bool {
	kind, _, _ := strings.Cut(string(s), "-")
	return kind == "owned" || kind == "named" || kind == "kept"
}

// subjectsOf returns all that a snapshot is found by. The first is its own.
func subjectsOf(p snapshot.Descriptor) []Subject {
	m := p.Manifest
	switch {
	case m.Is(snapshot.Kept):
		return []Subject{ByID(p.Namespace, p.ID)}
	case m.Owned():
		return []Subject{ByOwner(p.Namespace, m.Request)}
	case m.Is(snapshot.Named):
		return []Subject{ByName(p.Namespace, m.Name)}
	case m.Hint != "":
		return []Subject{ByKey(p.Namespace, m.Key()), ByHint(p.Namespace, m.Hint)}
	default:
		return []Subject{ByKey(p.Namespace, m.Key())}
	}
}

func tagsOf(p snapshot.Descriptor) (tags []string) {
	for _, s := range subjectsOf(p) {
		tags = append(tags, s.Tag(p.Manifest.Container, p.Manifest.Node))
	}
	return tags
}

func ownTag(s store.Snapshot) string {
	return tagsOf(snapshot.Descriptor{ID: s.ID, Namespace: s.Namespace, Manifest: s.Manifest})[0]
}
