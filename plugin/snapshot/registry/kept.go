package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"filippo.io/age"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// FindKept returns nil if the registry does not have the snapshot.
func (s *Session) FindKept(ctx context.Context, namespace, id, container string) (*Entry, error) {
	return s.get(ctx, ByID(namespace, id).Tag(container, fingerprint.Node{}))
}

// PushKept uploads what a kept snapshot does not have in common with the one whose ID is replaces, and then deletes that.
// Its manifest lists all its chunks, so it stands alone. replaces may be "".
func (s *Session) PushKept(ctx context.Context, own store.Snapshot, replaces, scratch string) error {
	if present, err := s.get(ctx, ownTag(own)); present != nil || err != nil && !Unusable(err) {
		return err
	}
	var earlier *Entry
	if replaces != "" {
		earlier, _ = s.FindKept(ctx, own.Namespace, replaces, own.Container) // without it, all is sent
	}
	if earlier == nil {
		earlier = &Entry{}
	}
	h, err := s.pushParts(ctx, own, earlier.header, scratch)
	if err != nil {
		s.origin.deleteBlobs(context.WithoutCancel(ctx), chunksNotIn(h, earlier.header))
		return err
	}
	plain, err := json.Marshal(h)
	if err != nil {
		return err
	}
	_, sealed, err := s.seal(h, plain)
	if err != nil {
		return err
	}
	// After an error the manifest may be there all the same, so its chunks stay.
	if err := s.origin.put(ctx, sealed, tagsOf(h.Descriptor), ""); err != nil {
		return err
	}
	if earlier.ID != "" {
		s.noteLeft(s.delete(ctx, earlier, earlier.describe(), chunksNotIn(earlier.header, h)...))
	}
	return nil
}

func (s *Session) pushParts(ctx context.Context, own store.Snapshot, earlier header, scratch string) (h header, err error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return h, err
	}
	h.Descriptor, err = own.Describe()
	if err != nil {
		return h, err
	}
	h.ChunkBytes = keptChunkBytes(h.Files, s.client.chunking)
	chunks := cutApart(h.Files, h.ChunkBytes)
	h.Chunks = make([]ocispec.Descriptor, len(chunks))
	h.Parts = make([]part, len(chunks))
	// A drain or a successor waits for it, so it leaves no core idle on a small node.
	return h, eachChunk(ctx, pushesAtOnce, len(chunks), func(ctx context.Context, i int) error {
		c := chunk{chunks[i], own.Dir, identity}
		sum, err := c.sum()
		if err != nil {
			return err
		}
		at := slices.IndexFunc(earlier.Parts, func(p part) bool { return p.Sum == sum })
		if at >= 0 && s.origin.hasBlob(ctx, earlier.Chunks[at]) {
			h.Chunks[i], h.Parts[i] = earlier.Chunks[at], earlier.Parts[at]
			return nil
		}
		h.Parts[i] = part{Sum: sum, Identity: identity.String()}
		h.Chunks[i], err = s.pushChunk(ctx, c, scratch)
		return err
	})
}

// keptChunkBytes grows by doubling, so that the next snapshot is likely to be cut in the same places.
func keptChunkBytes(files []snapshot.File, c chunking) int64 {
	c = cmp.Or(c, usualChunking)
	size := c.leastBytes
	for int64(len(cutApart(files, size))) > c.mostChunks {
		size *= 2
	}
	return size
}

func chunksNotIn(h, other header) []ocispec.Descriptor {
	return slices.DeleteFunc(slices.Clone(h.Chunks), func(c ocispec.Descriptor) bool {
		return slices.ContainsFunc(other.Chunks, func(o ocispec.Descriptor) bool { return o.Digest == c.Digest })
	})
}

// hasBlob is false if that is not known.
func (r *repository) hasBlob(ctx context.Context, blob ocispec.Descriptor) bool {
	return r.ask(ctx, func(ctx context.Context) error {
		body, err := r.open(ctx, blob.Digest)
		if err != nil {
			return err
		}
		return body.Close()
	}) == nil
}
