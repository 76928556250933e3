package pageout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// A pageFile has a slot for each block. It is sparse, so a page of zeros takes no room.
type pageFile struct {
	*os.File
	minFreePercent int64
	table          *crc32.Table
}

// An owner is the block that had a slot in the last sleep. That is only a guess at the content, which is always compared.
type owner struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
}

func openPageFile(path string, minFreePercent int64) (*pageFile, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &pageFile{File: file, minFreePercent: minFreePercent, table: crc32.MakeTable(crc32.Castagnoli)}, nil
}

func (f *pageFile) close() {
	if f != nil {
		f.Close()
	}
}

// save returns once the pages are on the disk. After a failure it gives the room back.
func (f *pageFile) save(ctx context.Context, processes []*process) (written int64, err error) {
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("its memory could not be saved: %w", errors.Join(err, f.Truncate(0)))
		}
	}()
	if err := f.assignSlots(processes); err != nil {
		return 0, err
	}
	now, before := make([]byte, blockSize), make([]byte, blockSize)
	for _, p := range processes {
		for _, b := range p.blocks {
			if ctx.Err() != nil {
				return 0, context.Cause(ctx)
			}
			changed, err := f.compare(p, b, now, before)
			if err == nil {
				err = f.write(b, changed, now)
			}
			if err != nil {
				return 0, err
			}
			written += int64(changed.count()) * pageSize
		}
	}
	synced := make(chan error, 1)
	go func() { synced <- f.Sync() }()
	select {
	case err := <-synced:
		return written, err
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// assignSlots gives a block the slot that it had, and empties those that no block has any more.
func (f *pageFile) assignSlots(processes []*process) error {
	index := f.Name() + ".json"
	before, _ := disk.Read[[]owner](index) // without it, all is written again
	unplaced := map[owner]*block{}
	for _, p := range processes {
		for _, b := range p.blocks {
			unplaced[owner{p.thread.HostPID, b.start}] = b
		}
	}
	owners := slices.Clone(before)
	var free []int
	for slot, o := range before {
		if b := unplaced[o]; b != nil {
			b.slot = int64(slot) * blockSize
			delete(unplaced, o)
			continue
		}
		owners[slot] = owner{}
		free = append(free, slot)
		// Where the file system cannot, the slot keeps its room.
		_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(slot)*blockSize, blockSize)
	}
	for _, p := range processes {
		for _, b := range p.blocks {
			o := owner{p.thread.HostPID, b.start}
			if unplaced[o] == nil {
				continue
			}
			if len(free) == 0 {
				free = append(free, len(owners))
				owners = append(owners, o)
			}
			owners[free[0]] = o
			b.slot = int64(free[0]) * blockSize
			free = free[1:]
		}
	}
	return errors.Join(f.Truncate(int64(len(owners))*blockSize), disk.Write(index, owners))
}

// compare reads a block's pages into now, and returns those that the file does not have.
func (f *pageFile) compare(p *process, b *block, now, before []byte) (changed pageSet, err error) {
	for r := range b.saved.runs(wholeBlock) {
		if err := p.memory().Read(b.addr(r.from), part(now, r)); err != nil {
			return changed, err
		}
		if _, err := f.ReadAt(part(before, r), b.offset(r.from)); err != nil {
			return changed, err
		}
		for page := r.from; page < r.to; page++ {
			one := run{page, page + 1}
			b.sums[page] = crc32.Checksum(part(now, one), f.table)
			if !bytes.Equal(part(now, one), part(before, one)) {
				changed.add(one)
			}
		}
	}
	return changed, nil
}

func part(block []byte, r run) []byte { return block[r.from*pageSize : r.to*pageSize] }

func (b *block) offset(page int) int64 { return b.slot + int64(page)*pageSize }

var errNoRoom = errors.New("the store's disk has too little room; free some, or lower min_free_percent")

func (f *pageFile) write(b *block, changed pageSet, content []byte) error {
	if changed == (pageSet{}) {
		return nil
	}
	var room unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &room); err != nil {
		return err
	}
	if int64(room.Bavail) < int64(room.Blocks)/100*f.minFreePercent+blockSize/room.Frsize {
		return errNoRoom
	}
	for r := range changed.runs(wholeBlock) {
		if _, err := f.WriteAt(part(content, r), b.offset(r.from)); err != nil {
			return err
		}
	}
	return nil
}

// read fills buffer with pages as they were saved.
func (f *pageFile) read(b *block, r run, buffer []byte) error {
	if _, err := f.ReadAt(buffer, b.offset(r.from)); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s has been cut short", f.Name())
	} else if err != nil {
		return err
	}
	for page := r.from; page < r.to; page++ {
		if crc32.Checksum(buffer[(page-r.from)*pageSize:][:pageSize], f.table) != b.sums[page] {
			return fmt.Errorf("%s has changed at byte %d", f.Name(), b.offset(page))
		}
	}
	return nil
}
