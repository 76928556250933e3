package store

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const preloadBlock = 4 << 20

// Preload reads the files that clones map into the page cache, as far as they are not there, and
// returns how much it has read. The cache is charged to whoever reads it first, so this also keeps
// it out of one replica's limit, where it would be evicted for all.
func (s Snapshot) Preload(ctx context.Context, limit int64) (read int64, err error) {
	for _, name := range s.PageFiles {
		f, err := os.Open(filepath.Join(s.Dir.Images(), filepath.Base(name)))
		if err != nil {
			return read, err
		}
		bytes, err := preload(ctx, f, limit-read)
		if read += bytes; errors.Join(err, f.Close()) != nil {
			return read, err
		}
	}
	return read, nil
}

func preload(ctx context.Context, f *os.File, limit int64) (read int64, err error) {
	size, err := f.Seek(0, io.SeekEnd)
	for offset := int64(0); err == nil && offset < size && read < limit && ctx.Err() == nil; offset += preloadBlock {
		length := min(preloadBlock, size-offset)
		if _, miss := unix.Preadv2(int(f.Fd()), [][]byte{{0}}, offset+length-1, unix.RWF_NOWAIT); errors.Is(miss, unix.EAGAIN) {
			read, err = read+length, populate(f, offset, int(length))
		}
	}
	return read, err
}

// populate copies nothing, unlike a read.
func populate(f *os.File, offset int64, length int) error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = unix.Sendfile(int(null.Fd()), int(f.Fd()), &offset, length)
	return errors.Join(err, null.Close())
}
