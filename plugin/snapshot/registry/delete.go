package registry

import (
	"context"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Delete removes a snapshot. Where the registry forbids that, [Refused] is true of the error.
func (s *Session) Delete(ctx context.Context, e *Entry) error {
	return s.delete(ctx, e, e.Chunks...)
}

// Withdraw deletes the registry's copy of a snapshot, if it has one.
func (s *Session) Withdraw(ctx context.Context, own store.Snapshot) error {
	e, err := s.get(ctx, ownTag(own))
	if e == nil || e.ID != own.ID {
		return err
	}
	return s.Delete(ctx, e)
}

// delete removes an entry's manifest and header, and the chunks that it is given.
func (s *Session) delete(ctx context.Context, e *Entry, chunks ...ocispec.Descriptor) error {
	err := s.origin.deleteManifest(ctx, e.digest)
	switch statusOf(err) {
	// The specification has 400 and 405 for a registry that does not delete. The others are for an account that may not.
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusUnauthorized, http.StatusForbidden:
		return refusalError{reason.DeletionRefused.Because("the registry refuses to delete %s: %.300s; no node fetches it, "+
			"but it stays there, encrypted. Allow deletion, or remove it yourself", s.origin.Digest(e.digest), err.Error())}
	}
	if err == nil {
		s.origin.deleteBlobs(ctx, append([]ocispec.Descriptor{e.encrypted}, chunks...))
	}
	return err
}

// deleteBlobs spares the wait for the registry's own collection, where it allows that. No two snapshots share a blob.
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
