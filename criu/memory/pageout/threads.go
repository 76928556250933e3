package pageout

import (
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/criu/task"
)

func (r *refill) resume() {
	var first []int
	for tid, t := range r.stopped {
		r.byThread[tid] = r.processOf(t.PID)
		if t.Status == 0 {
			continue
		}
		if unix.PtraceSetOptions(tid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE) != nil {
			delete(r.stopped, tid) // it has been killed
		} else if t.TakesSignal() {
			r.behind[tid] = nil
		}
	}
	for _, p := range r.processes {
		if parent := r.stopped[p.thread.Number("PPid")]; parent != nil {
			r.parents[parent.TID] = parent
		}
	}
	for tid, t := range r.stopped {
		if _, waits := r.behind[t.PID]; waits && tid != t.PID {
			r.behind[t.PID] = append(r.behind[t.PID], tid)
		} else {
			first = append(first, tid)
		}
	}
	r.start(first)
}

func (r *refill) start(threads []int) {
	for _, tid := range threads {
		if t := r.stopped[tid]; t != nil && t.Status != 0 {
			r.sendOn(tid, t.Status)
		}
	}
}

// release lets the threads go that were behind a main thread.
func (r *refill) release(tid int) {
	others := r.behind[tid]
	delete(r.behind, tid)
	r.start(others)
}

// serveStops returns how many there were. A thread that makes call after call must not keep the pages away.
func (r *refill) serveStops() (count int) {
	const most = 16
	for ; count < most; count++ {
		var status unix.WaitStatus
		tid, _ := unix.Wait4(-1, &status, unix.WCLONE|unix.WNOTHREAD|unix.WNOHANG, nil) // it fails if no thread is left
		delete(r.outside, tid)
		switch {
		case tid <= 0:
			return count
		case tid == r.watchdog:
			r.watchdog = 0
		case status.Stopped():
			r.sendOn(tid, status)
		default:
			delete(r.stopped, tid)
			delete(r.byThread, tid)
		}
		r.release(tid)
	}
	return count
}

// sendOn lets a thread go on from a stop, as if it had no tracer.
func (r *refill) sendOn(tid int, status unix.WaitStatus) {
	p := r.ownerOf(tid)
	reach := func(start, end uint64) { r.reach(p, span(start, end-start)) }
	if t := r.stopped[tid]; t != nil && !t.Prepare(status, reach) {
		delete(r.stopped, tid)
	}
	if r.holdsBack(tid, status) {
		return
	}
	var deliver unix.Signal
	switch signal := status.StopSignal(); {
	case task.IsEventStop(status) && signal != unix.SIGTRAP:
		delete(r.stopped, tid)
		_ = task.Ptrace(unix.PTRACE_LISTEN, tid, 0) // a signal has stopped its process
		return
	case signal == task.SyscallStop && !r.admits(p, tid, reach):
		p.held = append(p.held, tid)
		return
	case signal != task.SyscallStop && status>>16 == 0:
		deliver = signal
		blocked.Unsignal(tid, signal)
	}
	request := unix.PTRACE_SYSCALL
	if (p == nil || p.faults == nil) && r.stopped[tid] == nil && r.parents[tid] == nil && r.behind[tid] == nil {
		request = unix.PTRACE_CONT
	}
	if _, enters, _ := task.Entering(tid); request == unix.PTRACE_SYSCALL && !enters {
		r.outside[tid] = true
	}
	if r.failure == nil {
		_ = task.Ptrace(request, tid, uintptr(deliver)) // it fails only for a thread that has been killed
	}
}

// holdsBack keeps a parent whose timer has run out behind its children. One that watches their heartbeats would kill them all.
func (r *refill) holdsBack(tid int, status unix.WaitStatus) bool {
	parent := r.parents[tid]
	if parent == nil || status.StopSignal() != task.SyscallStop {
		return false
	}
	if _, enters, _ := task.Entering(tid); enters {
		return false
	}
	delete(r.parents, tid)
	if !parent.TimedOut() {
		return false
	}
	r.late[tid] = status
	return true
}

func (r *refill) releaseParents() {
	clear(r.parents)
	for tid, status := range r.late {
		r.sendOn(tid, status)
	}
	clear(r.late)
}

func (r *refill) ownerOf(tid int) *process {
	p, known := r.byThread[tid]
	if !known {
		born, _ := task.Of(tid) // one that has ended belongs to none
		p = r.processOf(born.HostPID)
		r.byThread[tid] = p
	}
	return p
}

// admits brings back what a thread's call needs, unless that is all.
func (r *refill) admits(p *process, tid int, reach func(start, end uint64)) bool {
	if p == nil || p.faults == nil {
		return true
	}
	call, enters, _ := task.Entering(tid) // one that has been killed enters none
	if !enters {
		return true
	}
	ranges, all := p.needs(tid, call, reach)
	for _, needed := range ranges {
		r.fill(p, needed)
	}
	return !all || p.isWhole()
}
