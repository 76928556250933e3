package registry

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"

	"filippo.io/age"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const pullsAtOnce = 4

// Pull fills the files of an incoming snapshot. After an error they hold anything.
func (s *Session) Pull(ctx context.Context, e *Entry, to store.Incoming) error {
	var chunks []chunk
	for i, pieces := range e.pieces() {
		identity, err := age.ParseX25519Identity(e.identityOf(i))
		if err != nil {
			return damaged("its header has no identity")
		}
		chunks = append(chunks, chunk{pieces, to.Dir, identity})
	}
	var mirrorFailed atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pullsAtOnce)
	for i, c := range chunks {
		group.Go(func() error {
			return s.origin.transfer(ctx, func(ctx context.Context, progress func()) error {
				if s.mirror != nil && !mirrorFailed.Load() {
					if s.pullChunk(ctx, s.mirror, e.Chunks[i], c, progress) == nil {
						return nil
					}
					mirrorFailed.Store(true) // one that stalls would hold up every chunk
				}
				return s.pullChunk(ctx, s.origin, e.Chunks[i], c, progress)
			})
		})
	}
	return group.Wait()
}

func (s *Session) pullChunk(ctx context.Context, from *repository, packed ocispec.Descriptor, c chunk, progress func()) error {
	blob, err := from.open(ctx, packed.Digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	body := &metered{Reader: io.LimitReader(blob, packed.Size+1), progress: progress, count: s.client.Received}
	err = c.unpack(body)
	if errors.Is(err, syscall.ENOSPC) {
		return reason.StoreFull.Because("the node's disk filled up during the download; free some space")
	}
	if _, local := errors.AsType[*fs.PathError](err); local || err == nil {
		return err
	}
	if errors.Is(body.err, errCutOff) {
		return body.err
	}
	return damaged(err.Error())
}
