package registry

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// The tag of the last sweep's stamp, and the stamp's annotations.
const (
	stampTag   = "swept"
	keyIDKey   = "dev.rekindle.key"
	sealedKey  = "dev.rekindle.sealed"
	refusedKey = "dev.rekindle.refused"
)

// Stamp tells the other nodes of the last sweep, so that one of them does the next. It is not
// signed: whoever can forge it can also undo a sweep's work.
type Stamp struct {
	At time.Time
	// KeyID names the key that the last sweep began with, and SealedKeyID that of the last one that missed no snapshot.
	KeyID, SealedKeyID string

	// refused is when a deletion was last refused.
	refused time.Time
	digest  string
}

// LastSweep is zero for a repository that has had none.
func (s *Session) LastSweep(ctx context.Context) (Stamp, error) {
	var found *remote.Descriptor
	err := ask(ctx, func(ctx context.Context) (err error) {
		found, err = s.origin.puller.Get(ctx, s.origin.Tag(stampTag))
		return err
	})
	if notFound(err) {
		return Stamp{}, nil
	}
	if err != nil {
		return Stamp{}, err
	}
	var m ocispec.Manifest
	_ = json.Unmarshal(found.Manifest, &m) // what cannot be read is replaced
	at, _ := time.Parse(time.RFC3339, m.Annotations[ocispec.AnnotationCreated])
	refused, _ := time.Parse(time.RFC3339, m.Annotations[refusedKey])
	return Stamp{at, m.Annotations[keyIDKey], m.Annotations[sealedKey], refused, found.Digest.String()}, nil
}

// stamp replaces a stamp with one of this time and key.
func (s *Session) stamp(ctx context.Context, last Stamp) (Stamp, error) {
	empty := ocispec.DescriptorEmptyJSON
	a := newArtifact(empty.Data, ocispec.Manifest{
		ArtifactType: "application/vnd.rekindle.stamp.v1", Config: empty, Layers: []ocispec.Descriptor{empty},
		Annotations: map[string]string{
			ocispec.AnnotationCreated: time.Now().UTC().Format(time.RFC3339Nano), keyIDKey: s.KeyID(),
			sealedKey: last.SealedKeyID, refusedKey: last.refused.UTC().Format(time.RFC3339Nano),
		},
	})
	if err := s.origin.put(ctx, a, []string{stampTag}, ""); err != nil {
		return last, err
	}
	if last.digest != "" {
		_ = s.origin.deleteManifest(ctx, last.digest) // untagged, it is the registry's to collect
	}
	last.digest = a.digest()
	return last, nil
}

// Due reports whether a sweep should follow the last one now.
func (s *Session) Due(last Stamp, period time.Duration) bool {
	return time.Since(last.At).Abs() >= period || s.ring.Precedes(last.KeyID, s.KeyID())
}

// Swept tells what a sweep did.
type Swept struct {
	Deleted, Resealed int
	// Refusal is the error of the last deletion that the registry has forbidden, or nil.
	Refusal error
}

// Sweep deletes the snapshots that are obsolete, and seals the rest with the current key. It leaves
// alone what it cannot verify. After a refusal, what is older is tried again only once the deletion
// of a newer one has succeeded.
func (s *Session) Sweep(ctx context.Context, last Stamp, obsolete func(*Entry) bool) (done Swept, err error) {
	// A registry that is full takes no stamp, and needs the sweep most.
	begun, stampErr := s.stamp(ctx, last)
	ended := begun
	visit := func(tag string) error {
		e, err := s.get(ctx, tag)
		if Unusable(err) {
			return nil
		}
		if e == nil {
			return err
		}
		if !obsolete(e) {
			return s.reseal(ctx, e, &done)
		}
		if !e.Manifest.Created.After(ended.refused) {
			return nil
		}
		err = s.Delete(ctx, e)
		if Refused(err) {
			done.Refusal = err
			ended.refused = time.Now()
			return nil
		}
		if err == nil {
			done.Deleted++
			ended.refused = time.Time{}
		}
		return err
	}
	tags, err := s.origin.tags(ctx, "auto-", "owned-", "named-")
	for _, tag := range tags {
		if tagErr := visit(tag); err == nil {
			err = tagErr // once ctx has ended, each of the rest fails at once
		}
	}
	if err == nil {
		ended.SealedKeyID = s.KeyID()
	}
	if ended != begun {
		_, stampErr = s.stamp(ctx, ended)
	}
	return done, errors.Join(err, stampErr)
}

// reseal moves only the tags that still have the entry: a push or a deletion may have come since it was read.
func (s *Session) reseal(ctx context.Context, e *Entry, done *Swept) error {
	if !s.ring.Precedes(e.keyID, s.KeyID()) {
		return nil
	}
	_, sealed, err := s.seal(e.header, e.plain)
	if err != nil {
		return err
	}
	if err := s.origin.put(ctx, sealed, tagsOf(e.Descriptor), e.digest); err != nil {
		return err
	}
	done.Resealed++
	_ = s.delete(ctx, e) // untagged, it is the registry's to collect
	return nil
}
