package store

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const preloadBlock = 4 << 20

// Preload reads the files that clones map into the page cache, as far as they are not there, and
// returns how much it has read. The cache is charged to whoever reads it first, so this also keeps
// it out of one replica's limit, where it would be evicted for all.
func (s Snapshot) Preload(ctx context.Context, limit int64) (read int64, err error) {
	// Sending a file there copies nothing, unlike a read.
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	for _, path := range s.pagePaths() {
		bytes, err := preload(ctx, null, path, limit-read)
		read += bytes
		if err != nil {
			return read, err
		}
	}
	return read, nil
}

func preload(ctx context.Context, null *os.File, path string, limit int64) (read int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	for offset := int64(0); offset < size && read < limit && ctx.Err() == nil; offset += preloadBlock {
		length := min(preloadBlock, size-offset)
		// A block is taken to be cached if its last byte can be read without waiting.
		_, err := unix.Preadv2(int(f.Fd()), [][]byte{{0}}, offset+length-1, unix.RWF_NOWAIT)
		if !errors.Is(err, unix.EAGAIN) {
			continue
		}
		if _, err := unix.Sendfile(int(null.Fd()), int(f.Fd()), new(offset), int(length)); err != nil {
			return read, err
		}
		read += length
	}
	return read, nil
}
