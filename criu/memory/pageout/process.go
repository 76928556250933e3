package pageout

import (
	"context"
	"errors"
	"fmt"
	"sort"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/criu/tracee"
)

// A process is one whose memory is moved.
type process struct {
	// thread is any of its stopped threads. The first may have exited.
	thread task.Thread
	// blocks are sorted. Those before next have no page out.
	blocks []*block
	next   int
	// anonymous are the areas that have lazy pages. heapEnd is the end of the one that brk can shrink.
	anonymous []image.Range
	heapEnd   uint64
	// faults is nil if the process could not be given a userfaultfd. Then it has no lazy page.
	faults *userfaultfd
	// held are the threads whose calls wait until the process is whole.
	held []int
}

func (p *process) memory() tracee.Memory { return tracee.Memory(p.thread.HostID) }

// blocksIn returns those that a range touches.
func (p *process) blocksIn(r image.Range) []*block {
	from := sort.Search(len(p.blocks), func(i int) bool { return p.blocks[i].addr(blockPages) > r.Start })
	to := sort.Search(len(p.blocks), func(i int) bool { return p.blocks[i].start >= r.End })
	return p.blocks[from:max(from, to)]
}

func (p *process) size(of func(*block) pageSet) (bytes int64) {
	for _, b := range p.blocks {
		bytes += int64(of(b).count()) * pageSize
	}
	return bytes
}

// isWhole reports whether no page is out. It is true of nil.
func (p *process) isWhole() bool {
	for p != nil && p.next < len(p.blocks) && p.blocks[p.next].out == (pageSet{}) {
		p.next++
	}
	return p == nil || p.next == len(p.blocks)
}

// forget is for a process that has ended.
func (p *process) forget() { p.blocks, p.next = nil, 0 }

// discard has the process drop the pages that are saved.
func (p *process) discard(ctx context.Context, mostEager int64) error {
	if len(p.blocks) == 0 {
		return nil
	}
	return tracee.BorrowStopped(p.thread, func(t *tracee.Thread) error {
		// After each call the kernel writes to this area, and would wait for its tracer to bring it back.
		var rseq image.Range
		rseq.Start, rseq.End = t.RseqArea()
		for _, b := range p.blocksIn(rseq) {
			b.saved.remove(b.pagesIn(rseq))
			b.blank.remove(b.pagesIn(rseq))
		}
		// The kernel forgets a thread's restartable sequence at its first call. Until then it reads the program's data.
		if _, err := t.Call(unix.SYS_GETPID); err != nil {
			return err
		}
		p.watchFaults(t)
		for _, b := range p.blocks {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			eager := b.saved.without(b.lazy)
			if size := int64(eager.count()) * pageSize; size <= mostEager {
				mostEager -= size
			} else {
				b.saved, b.shared = b.saved.without(eager), pageSet{}
			}
			if err := b.discard(t); err != nil {
				p.faults.doubt(b)
				return fmt.Errorf("give back the memory of process %d: %w", p.thread.PID, err)
			}
		}
		return nil
	})
}

// watchFaults leaves the pages eager where a fault cannot be reported, as before Linux 6.1.
func (p *process) watchFaults(t *tracee.Thread) {
	unwatched := p.anonymous
	if faults, err := newUserfaultfd(t); err == nil {
		p.faults = faults
		unwatched = faults.register(p.anonymous)
	}
	for _, area := range unwatched {
		for _, b := range p.blocksIn(area) {
			b.lazy.remove(b.pagesIn(area))
		}
	}
}

// discard makes as few calls as it can. A page counts as out once a call has been tried on it.
func (b *block) discard(t *tracee.Thread) error {
	advise := func(r run, advice uint64) error {
		_, err := t.Call(unix.SYS_MADVISE, b.addr(r.from), uint64(r.size()), advice)
		for saved := range b.saved.runs(r) {
			b.out.add(saved)
		}
		return err
	}
	var err error
	private := b.saved.without(b.shared)
	for stretch := range private.with(b.blank).runs(wholeBlock) {
		needed := run{stretch.to, stretch.from}
		for r := range private.runs(stretch) {
			needed = run{min(needed.from, r.from), r.to}
		}
		if needed.from < needed.to && err == nil {
			err = advise(needed, unix.MADV_DONTNEED)
		}
	}
	for r := range b.shared.runs(wholeBlock) {
		if err == nil {
			err = advise(r, unix.MADV_REMOVE)
		}
	}
	return err
}

// isGone reports whether an error says that the process has ended.
func isGone(err error) bool { return errors.Is(err, unix.ESRCH) }
