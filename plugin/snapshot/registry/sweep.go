package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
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
	found, err := s.origin.puller.Get(ctx, s.origin.Tag(stampTag))
	if notFound(err) {
		return Stamp{}, nil
	} else if err != nil {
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
	m := manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: "application/vnd.rekindle.stamp.v1",
		Config: empty, Layers: []ocispec.Descriptor{empty},
		Annotations: map[string]string{
			ocispec.AnnotationCreated: time.Now().UTC().Format(time.RFC3339Nano), keyIDKey: s.KeyID(),
			sealedKey: last.SealedKeyID, refusedKey: last.refused.UTC().Format(time.RFC3339Nano),
		},
	}.encode()
	if err := s.put(ctx, static.NewLayer(empty.Data, ocispec.MediaTypeEmptyJSON), m, stampTag); err != nil {
		return last, err
	}
	if last.digest != "" {
		_ = s.deleteDigest(ctx, last.digest) // untagged, it is the registry's to collect
	}
	last.digest = digest.FromBytes(m).String()
	return last, nil
}

// Due reports whether a sweep should follow the last one now.
func (s *Session) Due(last Stamp, period time.Duration) bool {
	return time.Since(last.At).Abs() >= period || s.ring.Precedes(last.KeyID, s.KeyID())
}

// Swept tells what a sweep did.
type Swept struct {
	Deleted, Resealed int
	// Refusal has the reason DeletionRefused, or is nil.
	Refusal error
}

// Sweep deletes the snapshots that are obsolete, and seals the rest with the current key. It leaves
// alone what it cannot verify. After a refusal, what is older is tried again only once the deletion
// of a newer one has succeeded.
func (s *Session) Sweep(ctx context.Context, last Stamp, obsolete func(*Entry) bool) (done Swept, err error) {
	// A registry that is full takes no stamp, and needs the sweep most.
	begun, stampErr := s.stamp(ctx, last)
	ended := begun
	tags, err := s.tags(ctx, "auto-", "owned-", "named-")
	for _, tag := range tags {
		e, tagErr := s.get(ctx, tag)
		switch _, unusable := errors.AsType[reason.Outcome](tagErr); {
		case unusable:
			tagErr = nil
		case e == nil:
		case !obsolete(e):
			tagErr = s.reseal(ctx, e, &done)
		case e.Manifest.Created.After(ended.refused):
			if tagErr = s.Delete(ctx, e); tagErr == nil {
				done.Deleted, ended.refused = done.Deleted+1, time.Time{}
			} else if reason.Of(tagErr, "").Reason == reason.DeletionRefused {
				done.Refusal, ended.refused, tagErr = tagErr, time.Now(), nil
			}
		}
		if err = cmp.Or(err, tagErr); ctx.Err() != nil {
			break
		}
	}
	if err == nil {
		ended.SealedKeyID = s.KeyID()
	}
	if ended != begun {
		_, stampErr = s.stamp(ctx, ended)
	}
	return done, cmp.Or(err, stampErr)
}

func (s *Session) reseal(ctx context.Context, e *Entry, done *Swept) error {
	if !s.ring.Precedes(e.keyID, s.KeyID()) {
		return nil
	}
	if _, err := s.publish(ctx, e.header); err != nil {
		return err
	}
	done.Resealed++
	_ = s.deleteManifest(ctx, e) // untagged, it is the registry's to collect
	return nil
}
