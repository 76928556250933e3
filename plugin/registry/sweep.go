package registry

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// The tag of the last sweep's stamp, and the stamp's annotations.
const (
	stampTag = "swept"
	keyIDKey = "dev.rekindle.key"
)

// Stamp tells the other nodes of the last sweep, so that one of them does the next. It is not
// signed: whoever can forge it can also undo a sweep's work.
type Stamp struct {
	At    time.Time
	KeyID string

	digest string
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
	return Stamp{at, m.Annotations[keyIDKey], found.Digest.String()}, nil
}

func (s *Session) stamp(ctx context.Context, last Stamp) error {
	empty := ocispec.DescriptorEmptyJSON
	m := manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: "application/vnd.rekindle.stamp.v1",
		Config: empty, Layers: []ocispec.Descriptor{empty},
		Annotations: map[string]string{ocispec.AnnotationCreated: time.Now().UTC().Format(time.RFC3339Nano), keyIDKey: s.KeyID()},
	}
	if err := s.put(ctx, static.NewLayer(empty.Data, ocispec.MediaTypeEmptyJSON), m.encode(), stampTag); err != nil {
		return err
	}
	if last.digest != "" {
		_ = s.deleteDigest(ctx, last.digest) // untagged, it is the registry's to collect
	}
	return nil
}

// Due reports whether a sweep should follow the last one now.
func (s *Session) Due(last Stamp, period time.Duration) bool {
	return time.Since(last.At).Abs() >= period || s.ring.Precedes(last.KeyID, s.KeyID())
}

// Swept counts what a sweep did.
type Swept struct{ Deleted, Resealed int }

// Sweep deletes the snapshots that are obsolete, and seals the rest with the current key. It leaves
// alone what it cannot verify. After one refusal it deletes no more.
func (s *Session) Sweep(ctx context.Context, last Stamp, obsolete func(*Entry) bool) (done Swept, err error) {
	if err := s.stamp(ctx, last); err != nil {
		return done, err
	}
	tags, err := s.tags(ctx, "auto-", "owned-", "named-")
	var refusal error
	for _, tag := range tags {
		e, getErr := s.get(ctx, tag)
		switch _, unusable := errors.AsType[reason.Outcome](getErr); {
		case getErr != nil && !unusable:
			return done, getErr
		case e == nil:
		case obsolete(e):
			if refusal == nil {
				if refusal = s.Delete(ctx, e); refusal == nil {
					done.Deleted++
				}
			}
		case s.ring.Precedes(e.keyID, s.KeyID()):
			if _, err := s.publish(ctx, e.header); err != nil {
				return done, err
			}
			done.Resealed++
			_ = s.deleteManifest(ctx, e) // untagged, it is the registry's to collect
		}
	}
	return done, errors.Join(err, refusal)
}
