package registry

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Delete removes a snapshot. Where the registry forbids that, the error has the reason DeletionRefused.
func (s *Session) Delete(ctx context.Context, e *Entry) error {
	if err := s.deleteManifest(ctx, e); err != nil {
		return err
	}
	s.deleteBlobs(ctx, e.Chunks)
	return nil
}

// Withdraw deletes the registry's copy of a snapshot, if it has one.
func (s *Session) Withdraw(ctx context.Context, snapshot store.Snapshot) error {
	e, err := s.get(ctx, ownTag(snapshot))
	if e == nil || e.ID != snapshot.ID {
		return err
	}
	return s.Delete(ctx, e)
}

func (s *Session) deleteManifest(ctx context.Context, e *Entry) error {
	err := s.deleteDigest(ctx, e.digest)
	// The specification has 400 and 405 for a registry that does not delete. The others are for an account that may not.
	if slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed}, statusOf(err)) {
		return reason.DeletionRefused.Because("the registry refuses to delete %s: %.300s; no node fetches it, but it stays there, encrypted. Allow deletion, or remove it yourself", s.origin.Digest(e.digest), err.Error())
	} else if err != nil && !notFound(err) {
		return err
	}
	s.deleteBlobs(ctx, []ocispec.Descriptor{e.encrypted})
	return nil
}

func (s *Session) deleteDigest(ctx context.Context, digest string) error {
	ctx, cancel := context.WithTimeout(ctx, documentLimit)
	defer cancel()
	return s.change(func(p pusher) error { return p.Delete(ctx, s.origin.Digest(digest)) })
}

// deleteBlobs spares the wait for the registry's own collection, where it allows that. No two snapshots share a blob.
func (s *Session) deleteBlobs(ctx context.Context, blobs []ocispec.Descriptor) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	client, err := s.authenticated(ctx, transport.DeleteScope)
	for _, blob := range blobs {
		if err == nil && blob.Digest != "" {
			err = s.deleteBlob(ctx, client, blob)
		}
	}
}

func (s *Session) deleteBlob(ctx context.Context, client *http.Client, blob ocispec.Descriptor) error {
	response, err := s.request(ctx, client, http.MethodDelete, "blobs/"+blob.Digest.String())
	if err != nil {
		return err
	}
	if response.Body.Close(); response.StatusCode != http.StatusAccepted && response.StatusCode != http.StatusNotFound {
		return errors.New(response.Status)
	}
	return nil
}
