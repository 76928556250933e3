package registry

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"
	"syscall"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const (
	pullsAtOnce = 4
	// windowBytes bounds what a chunk makes a node keep in memory.
	windowBytes = 1 << 20
)

func damaged(err error) error {
	return snapshot.Damaged.Because("the registry's snapshot is damaged: %.300s; the next capture replaces it", err.Error())
}

// blameContent tells a blob that is gone or altered from a transfer that has failed.
func blameContent(err error) error {
	// go-containerregistry's error for a wrong digest has no public type.
	if notFound(err) || strings.Contains(err.Error(), "error verifying") {
		return damaged(err)
	}
	return err
}

// Pull fills the files of an arrival. After an error they hold anything.
func (s *Session) Pull(ctx context.Context, e *Entry, to store.Incoming) error {
	identity, err := age.ParseX25519Identity(e.Identity)
	if err != nil {
		return damaged(errors.New("its header has no identity"))
	}
	var mirrorFailed atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pullsAtOnce)
	for i, pieces := range cut(e.Files, e.ChunkBytes) {
		group.Go(func() error {
			return persistently(ctx, func() error {
				if s.mirror != nil && !mirrorFailed.Load() {
					if s.pullChunk(ctx, *s.mirror, e.Chunks[i], identity, pieces, to.Dir) == nil {
						return nil
					}
					mirrorFailed.Store(true) // one that stalls would hold up every chunk
				}
				return s.pullChunk(ctx, s.origin, e.Chunks[i], identity, pieces, to.Dir)
			})
		})
	}
	return group.Wait()
}

// pullChunk streams. zstd sees only what age has authenticated, with an identity that the signature covers.
func (s *Session) pullChunk(ctx context.Context, from repository, chunk ocispec.Descriptor, identity age.Identity, pieces []piece, dir store.Dir) error {
	ctx, progress, stop := watched(ctx)
	defer stop()
	blob, err := from.open(ctx, chunk.Digest)
	if err != nil {
		return cmp.Or(context.Cause(ctx), blameContent(err))
	}
	defer blob.Close()
	body := &metered{Reader: io.LimitReader(blob, chunk.Size+1), count: func(bytes int64) {
		progress()
		s.client.Received(bytes)
	}}
	err = unpack(body, identity, pieces, dir)
	if _, local := errors.AsType[*fs.PathError](err); errors.Is(err, syscall.ENOSPC) {
		return reason.StoreFull.Because("the node's disk filled up during the download; free some space")
	} else if local || err == nil {
		return err
	} else if body.err != nil {
		return cmp.Or(context.Cause(ctx), blameContent(body.err))
	}
	return damaged(err)
}

func unpack(body io.Reader, identity age.Identity, pieces []piece, dir store.Dir) error {
	compressed, err := age.Decrypt(body, identity)
	if err != nil {
		return err
	}
	plain, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8*windowBytes))
	if err != nil {
		return err
	}
	defer plain.Close()
	buffer := make([]byte, copyBufferBytes)
	for _, p := range pieces {
		if err := p.write(dir, plain, buffer); err != nil {
			return err
		}
	}
	if extra, err := io.CopyN(io.Discard, plain, 1); extra > 0 {
		return errors.New("it unpacks to more than it declares")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	// The digest is checked by the read that finds the end.
	_, err = io.Copy(io.Discard, body)
	return err
}
