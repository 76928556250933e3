package registry

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// The tag of the last sweep's stamp, and the stamp's annotations.
const (
	stampTag  = "swept"
	keyIDKey  = "dev.rekindle.key"
	sealedKey = "dev.rekindle.sealed"
)

// Stamp tells the other nodes of the last sweep, so that one of them does the next. It is not
// signed: whoever can forge it can also undo a sweep's work.
type Stamp struct {
	At time.Time
	// KeyID names the key that the last sweep began with, and SealedKeyID that of the last one that missed no snapshot.
	KeyID, SealedKeyID string

	digest string
}

// LastSweep is zero for a repository that has had none.
func (s *Session) LastSweep(ctx context.Context) (Stamp, error) {
	var found *remote.Descriptor
	err := s.origin.ask(ctx, func(ctx context.Context) (err error) {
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
	return Stamp{at, m.Annotations[keyIDKey], m.Annotations[sealedKey], found.Digest.String()}, nil
}

// stamp replaces a stamp with one of this time and key.
func (s *Session) stamp(ctx context.Context, last Stamp) (Stamp, error) {
	a := emptyArtifact("application/vnd.rekindle.stamp.v1", map[string]string{
		ocispec.AnnotationCreated: time.Now().UTC().Format(time.RFC3339Nano), keyIDKey: s.KeyID(), sealedKey: last.SealedKeyID,
	})
	if err := s.origin.put(ctx, a, []string{stampTag}, ""); err != nil {
		return last, err
	}
	if last.digest != "" {
		_ = s.origin.deleteManifest(ctx, last.digest, nil) // untagged, it is the registry's to collect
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
	// Left names each thing that stays in the registry although it should not, for the operator.
	Left []error
}

// Sweep deletes the snapshots that are obsolete, and seals the rest with the current key. It leaves
// alone what it cannot verify.
func (s *Session) Sweep(ctx context.Context, last Stamp, obsolete func(*Entry) bool) (done Swept, err error) {
	// A registry that is full takes no stamp, and needs the sweep most.
	begun, stampErr := s.stamp(ctx, last)
	ended := begun
	visit := func(tag string) error {
		e, err := s.get(ctx, tag)
		if sum := unsignedManifest(err); sum != "" {
			done.Left = append(done.Left, reason.SnapshotUntrusted.Because("no key of this node has signed %s, with the tag %s. "+
				"If its key was retired, remove it yourself, because that key still opens it", s.origin.Digest(sum), tag))
		}
		if Unusable(err) {
			return nil
		}
		if e == nil {
			return err
		}
		if !obsolete(e) {
			return s.reseal(ctx, e, &done)
		}
		err = s.Delete(ctx, e)
		if Refused(err) {
			done.Left = append(done.Left, err)
			return nil
		}
		if err == nil {
			done.Deleted++
		}
		return err
	}
	tags, err := s.origin.tags(ctx, "auto-", "owned-", "named-", "kept-")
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
	err = s.origin.put(ctx, sealed, tagsOf(e.Descriptor), e.digest)
	// No later sweep would see it, and it may be the only copy.
	if errors.As(err, &strandedError{}) {
		if err = s.origin.retag(ctx, sealed, tagsOf(e.Descriptor), e.digest); err != nil {
			done.Left = append(done.Left, reason.PushFailed.Because("%s has lost its tag in a reseal, so no node finds it. "+
				"Give %s the tag %s yourself. The answer was: %.300s",
				e.describe(), s.origin.Digest(sealed.digest()), tagsOf(e.Descriptor)[0], err.Error()))
		}
	}
	if Rejected(err) {
		done.Left = append(done.Left, reason.PushRefused.Because("%s keeps the old key %s: %v", e.describe(), e.keyID, err))
	}
	if err != nil {
		return err
	}
	done.Resealed++
	if err := s.delete(ctx, e, "the header of "+e.describe()+" that the old key "+e.keyID+" opens"); Refused(err) {
		done.Left = append(done.Left, err)
	}
	return nil
}
