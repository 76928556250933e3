package blocked

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/task"
)

// ErrBusy means that a thread was not waiting in a call. A moment later it may be.
var ErrBusy = errors.New("a thread is at work, or in the middle of a large write or a receive")

const timespecSize = 16

// A Stopped thread is held by its tracer, for any length of time.
type Stopped struct {
	// Status is that of its stop. It is zero if that is yet to come.
	Status unix.WaitStatus

	tracee
	waitedIn Call
	since    time.Duration
	// blocked is its own signal mask, while it has another.
	blocked *uint64
}

// StopIdle stops all threads of the processes, if each waits in a call. The calling thread becomes their tracer.
// It must send those on that are returned, also with an error. Its end lets go of any other.
func StopIdle(list func() []int) (map[int]*Stopped, error) {
	pids := list()
	scope := Freeze
	if FreezeHidesCalls {
		scope = Dump // a thread that is made to run calls forgets how to restart its own
	}
	waiters := Look(pids, scope)
	waiters.Backdate()
	idle, err := findIdle(pids)
	if err != nil {
		return nil, err
	}
	stopped, err := stopEach(idle)
	for _, w := range waiters.Frozen(pids, scope, false) {
		if t := stopped[w.TID]; t != nil {
			t.Waiter = w
		}
	}
	for _, t := range stopped {
		if t.PC == 0 && FreezeHidesCalls && native().kindOf(t.waitedIn.Number) != restart && t.endangers(t.waitedIn, scope) {
			t.Waiter = newWaiter(t.Task, t.waitedIn, t.file("status"))
		}
	}
	if err != nil {
		return stopped, err
	}
	// Only now can no thread start another.
	if slices.ContainsFunc(Tasks(list()), func(t Task) bool { return !stopped[t.TID].wasIdle() && !hasExited(t.TID) }) {
		return stopped, ErrBusy
	}
	return stopped, nil
}

func findIdle(pids []int) (idle []*Stopped, _ error) {
	for _, t := range Tasks(pids) {
		state := field(t.file("status"), "State")
		call, err := t.call()
		switch {
		case state == "" || strings.HasPrefix(state, "Z"):
		case strings.HasPrefix(strings.ToUpper(state), "T"):
			return nil, fmt.Errorf("thread %d is stopped, by a signal or a debugger", t.ID())
		case err != nil || !strings.HasPrefix(state, "S") || t.writeSize(call) > pipeBuf || native().waitsForAll(call):
			return nil, ErrBusy
		default:
			idle = append(idle, &Stopped{tracee: tracee{Waiter: Waiter{Task: t}}, waitedIn: call})
		}
	}
	return idle, nil
}

func stopEach(idle []*Stopped) (stopped map[int]*Stopped, failure error) {
	const patience = 250 * time.Millisecond
	due := map[int]*Stopped{}
	for _, t := range idle {
		err := task.Seize(t.TID, unix.PTRACE_O_TRACESYSGOOD)
		if errors.Is(err, os.ErrProcessDone) {
			failure = ErrBusy
			break
		}
		if err != nil {
			failure = fmt.Errorf("stop thread %d: %w", t.Task.ID(), err)
			break
		}
		due[t.TID] = t
	}
	stopped = map[int]*Stopped{}
	for giveUp := uptime() + patience; len(due) > 0; {
		var status unix.WaitStatus
		tid, _ := unix.Wait4(-1, &status, unix.WCLONE|unix.WNOTHREAD|unix.WNOHANG, nil) // patience ends an error too
		t := due[tid]
		delete(due, tid)
		switch {
		case t != nil && status.Stopped():
			t.Status = status
			t.since = uptime()
			stopped[tid] = t
		case uptime() > giveUp:
			maps.Copy(stopped, due)
			return stopped, ErrBusy
		case tid <= 0:
			task.Nap()
		}
	}
	return stopped, failure
}

// wasIdle is false of nil.
func (t *Stopped) wasIdle() bool {
	var raw unix.PtraceRegs
	if t == nil || !task.IsEventStop(t.Status) || t.Status.StopSignal() != unix.SIGTRAP {
		return false
	}
	return unix.PtraceGetRegs(t.TID, &raw) == nil && registersOf(&raw).waitedIn(t.waitedIn)
}

// TakesSignal reports whether it is a main thread that must go on before the others, to take its process's signal.
func (t *Stopped) TakesSignal() bool { return t.TID == t.PID && t.hasProcessSignal() }

// Prepare has the thread wait on in its call, for what is left of the timeout. It is for the thread's stop, and
// then for each next one while more is due. reach is called before any of the thread's memory is used.
func (t *Stopped) Prepare(status unix.WaitStatus, reach func(start, end uint64)) (more bool) {
	if t.since != 0 {
		t.deduct(uptime()-t.since, reach)
		t.since = 0
		t.putOffSignals()
	}
	if t.blocked != nil {
		return t.admitSignals(status)
	}
	if t.Timeout != nil && !t.Timeout.Milliseconds {
		reach(t.SP-belowRedZone-timespecSize, t.SP)
		reach(t.Args[t.Timeout.Arg], t.Args[t.Timeout.Arg]+timespecSize)
	}
	request, _ := t.prepare(status)
	return request == unix.PTRACE_SYSCALL
}

// TimedOut is for the stop at which the thread leaves the call that it was found in.
func (t *Stopped) TimedOut() bool {
	var raw unix.PtraceRegs
	if unix.PtraceGetRegs(t.TID, &raw) != nil {
		return false
	}
	regs, number := registersOf(&raw), t.waitedIn.Number
	endsWithZero := slices.Contains([]kind{nanosleep, clockNanosleep, poll, epollWait, epollWait2}, regs.ABI.kindOf(number)) ||
		slices.Contains([]uint64{sysSelect, unix.SYS_PSELECT6, unix.SYS_PPOLL}, number)
	return regs.failedWith(int64(unix.ETIMEDOUT)) || endsWithZero && *regs.Result == 0
}

// putOffSignals is for arm64, where a thread that has run other calls no longer knows that a signal ends its own.
// So it enters that again first.
func (t *Stopped) putOffSignals() {
	var own uint64
	if FreezeHidesCalls && t.PC == 0 && t.wasIdle() && task.SignalMask(unix.PTRACE_GETSIGMASK, t.TID, &own) == nil {
		t.blocked = &own
		_ = task.SignalMask(unix.PTRACE_SETSIGMASK, t.TID, new(^uint64(0))) // it may have been killed
	}
}

func (t *Stopped) admitSignals(status unix.WaitStatus) (more bool) {
	if status.StopSignal() == unix.SIGTRAP {
		return true
	}
	_ = task.SignalMask(unix.PTRACE_SETSIGMASK, t.TID, t.blocked) // likewise
	return false
}

// Unsignal is for a thread that has stopped with a signal. Without a tracer, one that it ignores would not end its wait.
func Unsignal(tid int, signal unix.Signal) {
	var raw unix.PtraceRegs
	// On arm64, the result has taken the first argument's place.
	if FreezeHidesCalls || unix.PtraceGetRegs(tid, &raw) != nil {
		return
	}
	regs := registersOf(&raw)
	k := regs.ABI.kindOf(*regs.Number)
	if k.endsAtFreeze() && !k.onSocket() && regs.failedWith(int64(unix.EINTR)) && !(Task{tid, tid}).handles(signal) {
		errno := int64(restartUnlessHandled)
		*regs.Result = uint64(-errno)
		_ = unix.PtraceSetRegs(tid, &raw) // it may have been killed
	}
}

// deduct is for select and ppoll. At a stop they write back the time that is left, and would later wait for all of that.
func (t *Stopped) deduct(held time.Duration, reach func(start, end uint64)) {
	addr, unit := t.waitedIn.Args[4], time.Nanosecond
	switch t.waitedIn.Number {
	case sysSelect:
		unit = time.Microsecond
	case unix.SYS_PPOLL:
		addr = t.waitedIn.Args[2]
	case unix.SYS_PSELECT6:
	default:
		return
	}
	if addr == 0 || !t.wasIdle() {
		return
	}
	reach(addr, addr+timespecSize)
	written := make([]byte, timespecSize)
	_, err := unix.PtracePeekData(t.TID, uintptr(addr), written)
	seconds, fraction := binary.NativeEndian.Uint64(written), binary.NativeEndian.Uint64(written[8:])
	if err != nil || seconds > endless {
		return
	}
	left := max(0, time.Duration(seconds)*time.Second+time.Duration(fraction)*unit-held)
	encoded := binary.NativeEndian.AppendUint64(nil, uint64(left/time.Second))
	t.poke(addr, binary.NativeEndian.AppendUint64(encoded, uint64(left%time.Second/unit)))
}
