package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"runtime"

	"filippo.io/age"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const pushesAtOnce = 2

// Push uploads a snapshot, unless the registry has one in its place that keep accepts. It returns
// the one that the registry has afterwards. scratch is a directory on a disk. If another try would
// end the same way, [Rejected] is true of the error.
func (s *Session) Push(ctx context.Context, own store.Snapshot, scratch string, keep func(*Entry) bool) (*Entry, error) {
	// A name's snapshot goes when the name does, which must not take an automatic one from other nodes.
	own.Automatic = own.Kind() == snapshot.Automatic
	var unsigned string
	rival := func() (e *Entry, stays bool, err error) {
		e, err = s.get(ctx, ownTag(own))
		unsigned = unsignedManifest(err)
		if Unusable(err) && snapshot.ProblemOf(err) != snapshot.TooNew {
			return nil, false, nil // no node can use it
		}
		return e, e != nil && (e.ID == own.ID || keep(e)), err
	}
	present, stays, err := rival()
	if stays || err != nil {
		return present, err
	}
	h, err := s.pushChunks(ctx, own, scratch)
	if err == nil {
		present, stays, err = rival()
	}
	if stays || err != nil {
		s.origin.deleteBlobs(context.WithoutCancel(ctx), h.Chunks)
		return present, err
	}
	published, err := s.publish(ctx, h, present)
	if err == nil && unsigned != "" {
		// A retired key may open it. Its blobs are the registry's to collect, because nothing vouches for their list.
		s.noteLeft(s.origin.remove(ctx, unsigned, tagsOf(h.Descriptor), "the untrusted snapshot that "+own.ID+" has replaced"))
	}
	return published, err
}

func (s *Session) noteLeft(deletion error) {
	if Refused(deletion) && s.client.Left != nil {
		s.client.Left(deletion)
	}
}

// publish points the tags at a header whose chunks are in the registry, and deletes the snapshot that had them, if any.
// A registry has no way to set a tag only if it is unchanged, so publish looks afterwards at who has won.
// What it fails to delete has no tag, and is the registry's to collect.
func (s *Session) publish(ctx context.Context, h header, replaced *Entry) (*Entry, error) {
	plain, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	own, sealed, err := s.seal(h, plain)
	if err != nil {
		return nil, err
	}
	tags := tagsOf(h.Descriptor)
	for {
		if err := s.origin.put(ctx, sealed, tags, ""); err != nil {
			_ = s.Delete(ctx, own) // the next try uploads other chunks
			return nil, err
		}
		if replaced != nil {
			s.noteLeft(s.Delete(ctx, replaced)) // first, so that the registry refuses a reseal of it that comes after the look
		}
		winner, _ := s.get(ctx, tags[0]) // without an answer, the put stands
		if winner == nil || winner.ID == own.ID {
			return own, nil // a reseal has another digest, but the same chunks
		}
		resealed := replaced != nil && winner.ID == replaced.ID && winner.digest != replaced.digest
		if !resealed {
			s.noteLeft(s.Delete(ctx, own)) // of two pushes at once, the later stays
			return winner, nil
		}
		replaced = winner
	}
}

func (s *Session) pushChunks(ctx context.Context, own store.Snapshot, scratch string) (h header, err error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return h, err
	}
	described, err := own.Describe()
	if err != nil {
		return h, err
	}
	chunkBytes := cmp.Or(s.client.chunking, usualChunking).chunkBytes(described.Size())
	chunks := cut(described.Files, chunkBytes)
	h = header{Descriptor: described, ChunkBytes: chunkBytes, Identity: identity.String()}
	h.Chunks = make([]ocispec.Descriptor, len(chunks))
	cores := max(runtime.NumCPU()/2, 1) // pods come first on a small node
	return h, eachChunk(ctx, min(pushesAtOnce, cores), len(chunks), func(ctx context.Context, i int) (err error) {
		h.Chunks[i], err = s.pushChunk(ctx, chunk{chunks[i], own.Dir, identity}, scratch)
		return err
	})
}

func eachChunk(ctx context.Context, atOnce, count int, push func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return push(ctx, i)
		})
	}
	return group.Wait()
}

// pushChunk goes by way of a file, so that it can be sent again and takes no memory.
func (s *Session) pushChunk(ctx context.Context, c chunk, scratch string) (none ocispec.Descriptor, _ error) {
	f, err := os.CreateTemp(scratch, "chunk-")
	if err != nil {
		return none, err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	sum := digest.Canonical.Digester()
	if err := c.pack(io.MultiWriter(f, sum.Hash())); err != nil {
		return none, err
	}
	size, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return none, err
	}
	packed := ocispec.Descriptor{MediaType: chunkType, Digest: sum.Digest(), Size: size}
	return packed, s.origin.transfer(ctx, func(ctx context.Context, progress func()) error {
		layer, err := partial.CompressedToLayer(packedChunk{packed, func() io.Reader {
			return &metered{Reader: io.NewSectionReader(f, 0, size), progress: progress, count: s.client.Sent}
		}})
		if err != nil {
			return err
		}
		return s.origin.upload(ctx, layer)
	})
}

// packedChunk is a chunk in the form that go-containerregistry uploads.
type packedChunk struct {
	descriptor ocispec.Descriptor
	open       func() io.Reader
}

func (c packedChunk) Digest() (v1.Hash, error)            { return v1.NewHash(c.descriptor.Digest.String()) }
func (c packedChunk) Size() (int64, error)                { return c.descriptor.Size, nil }
func (c packedChunk) MediaType() (types.MediaType, error) { return chunkType, nil }
func (c packedChunk) Compressed() (io.ReadCloser, error)  { return io.NopCloser(c.open()), nil }
