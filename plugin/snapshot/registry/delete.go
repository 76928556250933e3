package registry

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// tombstoneType is that of the artifact which takes the tags of a snapshot that cannot be deleted.
const tombstoneType = "application/vnd.rekindle.tombstone.v1"

// Delete removes a snapshot. Where the registry forbids that, [Refused] is true of the error.
func (s *Session) Delete(ctx context.Context, e *Entry) error {
	// A later snapshot may have the chunks of a kept one. Without the header nothing opens them, and the registry collects them.
	if e.Manifest.Is(snapshot.Kept) {
		return s.delete(ctx, e, e.describe())
	}
	return s.delete(ctx, e, e.describe(), e.Chunks...)
}

// Withdraw deletes the registry's copy of a snapshot, if it has one.
func (s *Session) Withdraw(ctx context.Context, own store.Snapshot) error {
	e, err := s.get(ctx, ownTag(own))
	if e == nil || e.ID != own.ID {
		return err
	}
	return s.Delete(ctx, e)
}

func (e *Entry) describe() string {
	if e.Manifest.Name != "" {
		return fmt.Sprintf("snapshot %s (%q in namespace %s)", e.ID, e.Manifest.Name, e.Namespace)
	}
	return fmt.Sprintf("snapshot %s (of pod %s/%s)", e.ID, e.Namespace, e.Manifest.Pod)
}

// delete removes an entry's manifest and header, and the chunks that it is given. what names them for the operator.
func (s *Session) delete(ctx context.Context, e *Entry, what string, chunks ...ocispec.Descriptor) error {
	err := s.origin.remove(ctx, e.digest, tagsOf(e.Descriptor), what)
	if err == nil || Untagged(err) {
		s.origin.deleteBlobs(ctx, append([]ocispec.Descriptor{e.encrypted}, chunks...))
	}
	return err
}

// remove deletes a manifest, or else gives its tags to a tombstone, so that no node finds it.
func (r *repository) remove(ctx context.Context, sum string, tags []string, what string) error {
	refusal := r.deleteManifest(ctx, sum, tags)
	if !declined(refusal) {
		return refusal
	}
	held, err := r.holding(ctx, sum, tags)
	if err != nil {
		return err
	}
	if len(held) == 0 {
		return leftUntagged(what, r.Digest(sum), refusal)
	}
	// It is always the same, so that an operator can remove all such tags at once.
	tombstone := emptyArtifact(tombstoneType, nil)
	err = r.uploadConfig(ctx, tombstone)
	if err == nil {
		err = r.setTags(ctx, tombstone, held, sum)
	}
	if declined(err) {
		return leftTagged(what, r.Digest(sum), refusal)
	}
	if err != nil {
		return err
	}
	// Docker Hub deletes no tag, and only a manifest that has none.
	if r.deleteReference(ctx, r.Digest(sum)) == nil {
		return nil
	}
	return leftUntagged(what, r.Digest(sum), refusal)
}

// deleteManifest also deletes those of tags that lead to the manifest. Most registries do that themselves.
// Artifact Registry wants them gone first, and some others go on serving them.
func (r *repository) deleteManifest(ctx context.Context, sum string, tags []string) error {
	refusal := r.deleteReference(ctx, r.Digest(sum))
	if refusal != nil && !declined(refusal) {
		return refusal
	}
	held, err := r.holding(ctx, sum, tags)
	if err != nil {
		return err
	}
	for _, tag := range held {
		if err := r.deleteReference(ctx, r.Tag(tag)); err != nil && !declined(err) {
			return err
		}
	}
	if refusal == nil || len(held) == 0 {
		return refusal
	}
	return r.deleteReference(ctx, r.Digest(sum))
}

// holding returns those of tags that lead to a manifest.
func (r *repository) holding(ctx context.Context, sum string, tags []string) (held []string, _ error) {
	for _, tag := range tags {
		present, err := r.digestOf(ctx, r.Tag(tag))
		if err != nil {
			return nil, err
		}
		if present == sum {
			held = append(held, tag)
		}
	}
	return held, nil
}

// deleteReference takes one that is gone already for deleted.
func (r *repository) deleteReference(ctx context.Context, reference name.Reference) error {
	err := r.ask(ctx, func(ctx context.Context) error { return remote.Delete(reference, r.within(ctx)...) })
	if !notFound(err) {
		return err
	}
	// A registry that has no route for a deletion says 404 too.
	present, lookErr := r.digestOf(ctx, reference)
	if present == "" {
		return lookErr
	}
	return err
}

// deleteBlobs spares the wait for the registry's own collection, where it allows that.
func (r *repository) deleteBlobs(ctx context.Context, blobs []ocispec.Descriptor) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	client, err := r.authenticated(ctx, transport.DeleteScope)
	if err != nil {
		return
	}
	for _, blob := range blobs {
		if blob.Digest == "" {
			continue // a push has failed before this chunk
		}
		response, err := r.request(ctx, client, http.MethodDelete, "blobs/"+blob.Digest.String(), http.StatusAccepted)
		if err == nil {
			response.Body.Close()
		} else if !notFound(err) {
			return
		}
	}
}
