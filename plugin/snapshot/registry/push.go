package registry

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"runtime"

	"filippo.io/age"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const (
	chunkBytes   = 32 << 20
	pushesAtOnce = 2
)

// Push uploads a snapshot, unless the registry has one in its place that keep accepts. It returns
// the one that the registry has afterwards. scratch is a directory on a disk.
func (s *Session) Push(ctx context.Context, snapshot store.Snapshot, scratch string, keep func(*Entry) bool) (*Entry, error) {
	// A name's snapshot goes when the name does, which must not take an automatic one from other nodes.
	snapshot.Automatic = snapshot.Automatic && snapshot.Name == ""
	tag := ownTag(snapshot)
	rival := func() (e *Entry, stays bool, err error) {
		e, err = s.get(ctx, tag)
		if outcome, ok := errors.AsType[reason.Outcome](err); ok && outcome.Reason != reason.SnapshotTooNew {
			return nil, false, nil // no node can use it
		}
		return e, e != nil && (e.ID == snapshot.ID || keep(e)), err
	}
	if e, stays, err := rival(); stays || err != nil {
		return e, err
	}
	h, err := s.pushChunks(ctx, snapshot, scratch)
	var replaced *Entry
	var stays bool
	if err == nil {
		replaced, stays, err = rival()
	}
	if stays || err != nil {
		s.deleteBlobs(context.WithoutCancel(ctx), h.Chunks)
		return replaced, err
	}
	own, err := s.publish(ctx, h)
	if err != nil {
		if own != nil {
			_ = s.Delete(ctx, own) // the next try uploads other chunks
		}
		return nil, err
	}
	// Of two that got this far at once, the tag has the later. The other clears its own away.
	if winner, err := s.get(ctx, tag); err == nil && winner != nil && winner.digest != own.digest {
		own, replaced = winner, own
	}
	if replaced != nil {
		_ = s.Delete(ctx, replaced) // untagged, it is the registry's to collect
	}
	return own, nil
}

func (s *Session) pushChunks(ctx context.Context, snapshot store.Snapshot, scratch string) (h header, err error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return h, err
	}
	if h.Descriptor, err = snapshot.Describe(); err != nil {
		return h, err
	}
	chunks := cut(h.Files, chunkBytes)
	h.ChunkBytes, h.Chunks, h.Identity = chunkBytes, make([]ocispec.Descriptor, len(chunks)), identity.String()
	group, ctx := errgroup.WithContext(ctx)
	// Pods come first on a small node.
	group.SetLimit(min(pushesAtOnce, max(runtime.NumCPU()/2, 1)))
	for i, pieces := range chunks {
		group.Go(func() (err error) {
			if ctx.Err() == nil {
				h.Chunks[i], err = s.pushChunk(ctx, identity.Recipient(), pieces, snapshot.Dir, scratch)
			}
			return cmp.Or(err, context.Cause(ctx))
		})
	}
	return h, group.Wait()
}

// pushChunk goes by way of a file, so that it can be sent again and takes no memory.
func (s *Session) pushChunk(ctx context.Context, to age.Recipient, pieces []piece, dir store.Dir, scratch string) (ocispec.Descriptor, error) {
	f, err := os.CreateTemp(scratch, "chunk-")
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	defer f.Close()
	sum := digest.Canonical.Digester()
	packed := bufio.NewWriterSize(io.MultiWriter(f, sum.Hash()), copyBufferBytes)
	if err := errors.Join(os.Remove(f.Name()), pack(packed, to, pieces, dir), packed.Flush()); err != nil {
		return ocispec.Descriptor{}, err
	}
	size, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	chunk := ocispec.Descriptor{MediaType: chunkType, Digest: sum.Digest(), Size: size}
	return chunk, persistently(ctx, func() error {
		ctx, progress, stop := watched(ctx)
		defer stop()
		layer, err := partial.CompressedToLayer(packedChunk{chunk, f, func(bytes int64) {
			progress()
			s.client.Sent(bytes)
		}})
		if err != nil {
			return err
		}
		return s.upload(ctx, layer)
	})
}

func pack(packed io.Writer, to age.Recipient, pieces []piece, dir store.Dir) error {
	encrypted, err := age.Encrypt(packed, to)
	if err != nil {
		return err
	}
	// age has a checksum of its own.
	compressed, err := zstd.NewWriter(encrypted, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowBytes), zstd.WithEncoderCRC(false))
	if err != nil {
		return err
	}
	buffer := make([]byte, copyBufferBytes)
	for _, p := range pieces {
		if err := p.read(dir, compressed, buffer); err != nil {
			return err
		}
	}
	return errors.Join(compressed.Close(), encrypted.Close())
}

type packedChunk struct {
	descriptor ocispec.Descriptor
	file       *os.File
	count      func(bytes int64)
}

func (c packedChunk) Digest() (v1.Hash, error)            { return v1.NewHash(c.descriptor.Digest.String()) }
func (c packedChunk) Size() (int64, error)                { return c.descriptor.Size, nil }
func (c packedChunk) MediaType() (types.MediaType, error) { return chunkType, nil }
func (c packedChunk) Compressed() (io.ReadCloser, error) {
	return io.NopCloser(&metered{Reader: io.NewSectionReader(c.file, 0, c.descriptor.Size), count: c.count}), nil
}

type pusher = *remote.Pusher

// change gives each write a pusher of its own, because one remembers a failure for good.
func (s *Session) change(write func(pusher) error) error {
	p, err := remote.NewPusher(s.options...)
	if err != nil {
		return err
	}
	return write(p)
}

func (s *Session) upload(ctx context.Context, layer v1.Layer) error {
	return s.change(func(p pusher) error { return p.Upload(ctx, s.origin.Repository, layer) })
}
