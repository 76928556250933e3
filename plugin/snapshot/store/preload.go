package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

const preloadBlock = 2 * disk.HugePage

// Preload reads the files that clones map into the page cache, as far as they are not there, and
// returns how much it has read. The cache is charged to whoever reads it first, so this also keeps
// it out of one replica's limit, where it would be evicted for all.
func (s Snapshot) Preload(ctx context.Context, limit int64) (read int64, err error) {
	for _, path := range s.pagePaths() {
		bytes, err := preload(ctx, path, limit-read)
		read += bytes
		if err != nil {
			return read, err
		}
	}
	return read, nil
}

// preload goes through a mapping, because only a fault can ask for huge pages.
// Its own code touches no byte, so it gets no SIGBUS.
func preload(ctx context.Context, path string, limit int64) (read int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	file, err := unix.Mmap(int(f.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, unix.Munmap(file)) }()
	// Each fault then reads one huge page. Read-ahead would go on in the size of the small ones that a restore has read.
	if unix.Madvise(file, unix.MADV_HUGEPAGE) == nil {
		_ = unix.Madvise(file, unix.MADV_RANDOM) // which only a bad range fails
	}
	// They are listed first, since the kernel reads ahead.
	missing := slices.DeleteFunc(slices.Collect(slices.Chunk(file, preloadBlock)), endIsCached)
	for _, block := range missing {
		if read >= limit || ctx.Err() != nil {
			break
		}
		// The second takes the pages off the daemon's resident memory again.
		if err := errors.Join(unix.Madvise(block, unix.MADV_POPULATE_READ), unix.Madvise(block, unix.MADV_DONTNEED)); err != nil {
			return read, fmt.Errorf("read %s: %w", path, err)
		}
		read += int64(len(block))
	}
	return read, nil
}

func endIsCached(block []byte) bool {
	lastPage := &block[(len(block)-1)&^(os.Getpagesize()-1)]
	var resident byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(lastPage)), 1, uintptr(unsafe.Pointer(&resident)))
	return errno == 0 && resident&1 != 0
}
