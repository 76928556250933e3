package blocked

import (
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/hooks/thread"
)

const (
	// longestSeize bounds the wait to attach. Only the thaw ends one that is stuck.
	longestSeize = 2 * time.Second
	// longestResume bounds the wait for threads that get no CPU. They are still served once they do.
	longestResume = 2 * time.Second
	// belowRedZone is how far under the stack pointer a timespec is put.
	belowRedZone = 128 + 32
)

// Resume calls thaw, and has each waiter make its call again before it runs any code of its own. It returns thaw's
// error. No code is injected, and each write leaves a thread fit to run, so the caller may die at any moment.
// v1 is set for the freezer of cgroup v1.
func (waiters Waiters) Resume(v1 bool, thaw func() error) error {
	if len(waiters) == 0 {
		return thaw()
	}
	thaw = sync.OnceValue(thaw)
	defer time.AfterFunc(longestSeize, func() { _ = thaw() }).Stop() // the tracer gets the same error
	thawed := make(chan error, 1)
	// A tracer is a thread. As it ends, the kernel lets go of all that it still holds.
	served := thread.Go(func() error {
		held := waiters.seize(v1)
		// The freezer of cgroup v1 keeps a thread from reaching its tracer.
		err := thaw()
		thawed <- err
		if err != nil {
			return err
		}
		serve(held)
		return nil
	})
	select {
	case err := <-served:
		return err
	case err := <-thawed:
		select {
		case <-served:
		case <-time.After(longestResume):
		}
		return err
	}
}

type tracee struct {
	Waiter
	// rewound is set from when the thread is moved back to its call until it has entered that.
	rewound bool
	// signalled is set for a main thread that is to take a signal of its process. The other threads wait for that.
	signalled bool
}

// seize leaves out the threads that have ended, or that a debugger holds.
func (waiters Waiters) seize(v1 bool) map[int]*tracee {
	held := map[int]*tracee{}
	hold := func(w Waiter) {
		// On cgroup v1, attaching to a thread that is both stopped and frozen waits for the thaw.
		if held[w.TID] != nil || v1 && w.stopped() {
			return
		}
		err := task.Ptrace(unix.PTRACE_SEIZE, w.TID, unix.PTRACE_O_TRACESYSGOOD)
		if err == nil && unix.PtraceInterrupt(w.TID) == nil {
			held[w.TID] = &tracee{Waiter: w}
		}
	}
	for _, w := range waiters {
		hold(w)
	}
	// The kernel gives a process's signal to its main thread, and programs count on that call's end. After a thaw, it
	// would go to whichever thread runs first.
	for _, w := range waiters {
		if main := held[w.TID]; main != nil && w.TID == w.PID && w.hasProcessSignal() {
			main.signalled = true
			for _, other := range Tasks([]int{w.PID}) {
				hold(Waiter{Task: other})
			}
		}
	}
	return held
}

// serve returns once no stop is due. It does not detach from a thread that has entered its call, since the kernel would
// then wake it as if for a signal. The tracer's end lets go of those without a trace.
func serve(held map[int]*tracee) {
	due := maps.Clone(held)
	handle := func(tid int, status unix.WaitStatus) {
		delete(due, tid)
		if t := held[tid]; t != nil && status.Stopped() && t.advance(status) {
			due[tid] = t
		}
	}
	// postponed are the stops of threads that wait for a signalled one, by its ID.
	postponed := map[int][]func(){}
	for len(due) > 0 {
		var status unix.WaitStatus
		// These flags leave the caller's children, and other threads' tracees, to those who wait for them.
		tid, err := unix.Wait4(-1, &status, unix.WCLONE|unix.WNOTHREAD, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return
		}
		if t := held[tid]; t != nil && tid != t.PID && due[t.PID] != nil && due[t.PID].signalled {
			postponed[t.PID] = append(postponed[t.PID], func() { handle(tid, status) })
			continue
		}
		handle(tid, status)
		if due[tid] == nil {
			for _, handleStop := range postponed[tid] {
				handleStop()
			}
			delete(postponed, tid)
		}
	}
}

// advance handles one stop, and reports whether another is due. ptrace fails only for a thread that has been killed.
func (t *tracee) advance(status unix.WaitStatus) (more bool) {
	request, deliver := t.prepare(status)
	err := task.Ptrace(request, t.TID, uintptr(deliver))
	return request == unix.PTRACE_SYSCALL && err == nil
}

// prepare sets the registers at one stop, and returns how the thread is to go on.
func (t *tracee) prepare(status unix.WaitStatus) (request int, deliver unix.Signal) {
	var raw unix.PtraceRegs
	if err := unix.PtraceGetRegs(t.TID, &raw); err != nil {
		return unix.PTRACE_DETACH, 0
	}
	regs := registersOf(&raw)
	stop, trapped := status.StopSignal(), task.IsEventStop(status)
	if !trapped && stop != task.SyscallStop {
		deliver = stop
	}
	request = unix.PTRACE_DETACH
	switch {
	case stop == task.SyscallStop:
		t.shorten(regs)
		t.rewound = false
		request = unix.PTRACE_CONT
	case !t.rewound && !regs.Interrupted(t.Call):
	case deliver != 0 && t.handles(deliver):
		regs.Interrupt(t.Call)
	case trapped && stop != unix.SIGTRAP: // a process that SIGSTOP has stopped stays so
		regs.Rewind(t.Call)
	default:
		regs.Rewind(t.Call)
		t.rewound = true
		request = unix.PTRACE_SYSCALL
	}
	_ = unix.PtraceSetRegs(t.TID, &raw)
	return request, deliver
}

// shorten gives a call that is just being entered the time that it has left. From here no signal's handler can run
// before the kernel has read a timespec, so the free part of the stack can hold one.
func (t *tracee) shorten(regs Registers) {
	if t.Timeout == nil {
		return
	}
	left := max(0, t.Deadline-uptime())
	arg := regs.Args[t.Timeout.Arg]
	addr := (t.SP - belowRedZone) &^ 15
	if t.Timeout.InPlace {
		addr = *arg
	}
	if t.Timeout.Milliseconds {
		*arg = Milliseconds(left)
	} else if t.poke(addr, Timespec(left)) {
		*arg = addr
	}
	t.Args[t.Timeout.Arg] = *arg
}

// poke fails where a page is missing. process_vm_writev would wait for it, and the caller may be the one to bring it.
func (t *tracee) poke(addr uint64, data []byte) bool {
	_, err := unix.PtracePokeData(t.TID, uintptr(addr), data)
	return err == nil
}

// AwaitRunning returns once the main threads of restored processes are back in their calls, or at work. The handler of
// a signal that came earlier would run before the call is made again, and so would not end it.
func AwaitRunning(pids []int) {
	const patience, atWork = time.Second, 500 * time.Microsecond
	giveUp := uptime() + patience
	for _, pid := range pids {
		main := Task{pid, pid}
		began := ProcessCPUTime(pid)
		for uptime() < giveUp && ProcessCPUTime(pid)-began < atWork {
			if _, err := main.call(); !errors.Is(err, errRunning) {
				break
			}
			time.Sleep(50 * time.Microsecond)
		}
	}
}
