package pageout

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/task"
)

const (
	// faultPages come back at a fault, and stepPages between two looks at the threads.
	faultPages, stepPages = 8, 32
	// headStart is the time in which the first request has the tracer to itself, unless it is silent for a lull.
	headStart, lull = 50 * time.Millisecond, 300 * time.Microsecond
	// childrensLead is the time that children have to show that they are alive.
	childrensLead = 250 * time.Millisecond
	// longestResume bounds the wait for threads that get no CPU. Their calls then begin anew.
	longestResume = 2 * time.Second
)

// A refill brings pages back while the threads run. It does all in one loop, so a page is either back or not.
type refill struct {
	*sleep
	buffer []byte
	// byThread has nil for a thread of a process that lacks nothing.
	byThread map[int]*process
	// behind are the stopped threads that go on once a main thread has taken its signal, by that one's ID.
	behind map[int][]int
	// parents are their main threads, until those leave the call that they slept in. late has the stops of those held back.
	parents map[int]*blocked.Stopped
	late    map[int]unix.WaitStatus
	// outside are the threads that are going to stop as they enter their next call.
	outside map[int]bool
	// epoll has the userfaultfds.
	epoll int
	// failure is the first page that did not come back.
	failure error
}

// wake returns once the processes are whole.
func (s *sleep) wake() error {
	r := &refill{
		sleep: s, buffer: make([]byte, stepPages*pageSize),
		byThread: map[int]*process{}, behind: map[int][]int{}, outside: map[int]bool{},
		parents: map[int]*blocked.Stopped{}, late: map[int]unix.WaitStatus{},
	}
	slept := s.file != nil
	watched := r.watchFaults() == nil
	defer unix.Close(r.epoll)
	if s.watchdog != 0 && hasEnded(s.watchdog) {
		s.stopWatchdog()
	}
	for _, p := range s.processes {
		r.fillEager(p)
		if s.watchdog == 0 || !watched {
			r.fill(p, span(0, 1<<56))
		}
	}
	if r.failure != nil {
		return r.failure
	}
	if r.mostUrgent() == nil {
		s.close()
	}
	r.resume()
	s.Resumed()
	began := time.Now()
	for lastEvent := began; r.failure == nil; {
		if busy := r.serveStops() + r.serveFaults(); busy > 0 {
			lastEvent = time.Now()
		}
		if time.Since(began) > childrensLead || !slept {
			r.releaseParents()
		}
		switch p := r.mostUrgent(); {
		case p == nil && len(r.parents)+len(r.late) == 0 && (len(s.stopped) == 0 || time.Since(lastEvent) > longestResume):
			r.leave()
			return nil
		case p == nil:
			task.Nap()
		case len(p.held) == 0 && time.Since(began) < headStart && time.Since(lastEvent) < lull:
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		default:
			r.step(p)
		}
	}
	return r.failure
}

// leave comes just before the tracer's end, which would end a call that it finds being entered as a signal does.
func (r *refill) leave() {
	const patience = 20 * time.Millisecond
	r.close()
	for giveUp := time.Now().Add(patience); len(r.outside) > 0 && time.Now().Before(giveUp); {
		if r.serveStops() == 0 {
			task.Nap()
		}
	}
}

func (r *refill) watchFaults() (err error) {
	r.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	for i, p := range r.processes {
		if p.faults != nil && err == nil {
			err = unix.EpollCtl(r.epoll, unix.EPOLL_CTL_ADD, p.faults.fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(i)})
		}
	}
	return err
}

func (r *refill) serveFaults() (count int) {
	var events [16]unix.EpollEvent
	ready, _ := unix.EpollWait(r.epoll, events[:], 0) // then none is
	for _, event := range events[:max(ready, 0)] {
		r.processes[event.Fd].faults.receive()
	}
	for _, p := range r.processes {
		if p.faults == nil {
			continue
		}
		missed := p.faults.missed
		p.faults.missed = nil
		for _, addr := range missed {
			r.serveFault(p, addr&^(pageSize-1))
		}
		count += len(missed)
	}
	return count
}

func (r *refill) serveFault(p *process, addr uint64) {
	const around = faultPages * pageSize
	blocks := p.blocksIn(span(addr, 1))
	if len(blocks) > 0 && blocks[0].out.has(blocks[0].pagesIn(span(addr, 1)).from) {
		r.fill(p, span(addr&^(around-1), around))
	} else {
		p.faults.putZeros(addr)
	}
}

// mostUrgent returns nil once all are whole. It first lets the calls go on that no longer have to wait.
func (r *refill) mostUrgent() (urgent *process) {
	for _, p := range r.processes {
		switch {
		case p.isWhole():
			for _, tid := range p.held {
				_ = unix.PtraceSyscall(tid, 0) // it may have been killed
			}
			p.held = nil
		case urgent == nil || len(p.held) > len(urgent.held):
			urgent = p
		}
	}
	return urgent
}

func (r *refill) step(p *process) {
	b := p.blocks[p.next]
	for first := range b.out.runs(wholeBlock) {
		r.fill(p, span(b.addr(first.from), stepPages*pageSize))
		return
	}
}

// reach makes the pages of a short range present, also those that were never written.
func (r *refill) reach(p *process, within image.Range) {
	if p == nil || p.faults == nil {
		return
	}
	r.fill(p, within)
	for addr := within.Start &^ (pageSize - 1); addr < within.End && r.failure == nil; addr += pageSize {
		p.faults.putZeros(addr)
	}
}

// fill brings back what is out within a range. The process may be nil.
func (r *refill) fill(p *process, within image.Range) {
	if p.isWhole() {
		return
	}
	for _, b := range p.blocksIn(within) {
		r.bringBack(p, b, b.out, b.pagesIn(within), p.faults.put)
	}
}

// fillEager comes before any thread runs, because a fault on such a page would not be reported.
func (r *refill) fillEager(p *process) {
	for _, b := range p.blocks {
		r.bringBack(p, b, b.out.without(b.lazy), wholeBlock, p.memory().Write)
	}
}

func (r *refill) bringBack(p *process, b *block, pages pageSet, within run, put func(uint64, []byte) error) {
	for whole := range pages.runs(within) {
		for from := whole.from; from < whole.to && r.failure == nil; from += stepPages {
			piece := run{from, min(from+stepPages, whole.to)}
			content := r.buffer[:piece.size()]
			err := r.file.read(b, piece, content)
			if err == nil {
				err = put(b.addr(from), content)
			}
			// The others cannot do without shared memory that came back through this process.
			if isGone(err) && !slices.ContainsFunc(p.blocks, (*block).lacksShared) {
				p.forget()
				return
			}
			r.failure = err
			if err == nil {
				b.out.remove(piece)
			}
		}
	}
}

func (b *block) lacksShared() bool { return b.out.without(b.shared) != b.out }
