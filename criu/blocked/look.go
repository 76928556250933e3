package blocked

import (
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Waiter is a thread in a call that a freeze or a dump would end.
type Waiter struct {
	Task
	Call
	// ID is the thread's ID in its container.
	ID uint32 `json:"id"`
	// Sleeps is how often the thread had given up its CPU. While that stays, it is in the same call.
	Sleeps uint64 `json:"sleeps"`
	// Timeout is set if the call's timeout can be shortened. It was Length, and ends at Deadline on the node's boot clock.
	Timeout  *Timeout      `json:"timeout,omitempty"`
	Length   time.Duration `json:"length,omitempty"`
	Deadline time.Duration `json:"deadline,omitempty"`
}

// Waiters are those of one container.
type Waiters []Waiter

// A Scope says which calls are in danger.
type Scope int

const (
	// Freeze is for a container that is only frozen.
	Freeze Scope = iota
	// Dump is for one that CRIU dumps meanwhile.
	Dump
)

// Look finds the waiters among running processes. It counts their timeouts from now, until [Waiters.Backdate].
func Look(pids []int, scope Scope) (waiters Waiters) {
	for _, task := range Tasks(pids) {
		if _, ok := task.endangered(scope); !ok {
			continue
		}
		// The count comes before the call, so that it is never that of a later call.
		status := task.file("status")
		if call, ok := task.endangered(scope); ok {
			waiters = append(waiters, newWaiter(task, call, status))
		}
	}
	return waiters
}

func (t Task) endangered(scope Scope) (Call, bool) {
	call, err := t.call()
	return call, err == nil && t.endangers(call, scope)
}

func (t Task) endangers(c Call, scope Scope) bool {
	abi := native()
	k := abi.kindOf(c.Number)
	if needsNoHelp(k, c.Args) || scope == Freeze && !k.endsAtFreeze() {
		return false
	}
	if k.onSocket() && !t.isSocket(c.Args[0]) && (k != splice || !t.isSocket(c.Args[2])) {
		return false
	}
	// A 32-bit program has another instruction, and other numbers.
	instruction := make([]byte, len(abi.instruction))
	return t.read(c.PC-uint64(len(instruction)), instruction) && string(instruction) == abi.instruction
}

func newWaiter(task Task, call Call, status string) Waiter {
	abi := native()
	w := Waiter{Task: task, Call: call, ID: innerID(status), Sleeps: sleepsIn(status)}
	restarted := abi.kindOf(call.Number) == restart
	if restarted {
		w.Number = abi.restarted(call, task.file("stack"))
	}
	k := abi.kindOf(w.Number)
	timeout := timeoutOf(k, call.Args)
	if timeout == nil || !timeout.InPlace && abi.reads(task.read, call.PC, timeout.Arg) {
		return w
	}
	value := call.Args[timeout.Arg]
	if remainder := call.Args[timeout.Arg+1]; restarted && (k == nanosleep || k == clockNanosleep) && remainder != 0 {
		value = remainder
	}
	if length, ok := task.lengthOf(*timeout, value); ok {
		w.Timeout, w.Length, w.Deadline = timeout, length, uptime()+length
	}
	return w
}

// restarted returns the number of the call that restart_syscall carries on, or its own if that is not known. The
// arguments are still in their registers, but cannot tell a poll from a futex. The kernel's stack can.
func (a ABI) restarted(c Call, stack string) uint64 {
	switch {
	case strings.Contains(stack, "futex"):
		return a.futex
	case strings.Contains(stack, "poll"):
		return a.poll
	case !strings.Contains(stack, "+0x"), strings.Contains(stack, "signal"):
		return c.Number // the stack has no names, or the thread is stopped
	// The stack leaves out the functions of a sleep. Its first argument is a clock or an address.
	case c.Args[0] <= unix.CLOCK_TAI:
		return a.clockNanosleep
	case int32(c.Args[0]) < 0 && c.Args[0]>>32 == 0 || int64(c.Args[0]) < 0:
		return a.clockNanosleep
	}
	return a.nanosleep
}

// endless is a number of seconds that no wait lasts for.
const endless = 100 * 365 * 24 * 60 * 60

func (t Task) lengthOf(timeout Timeout, value uint64) (time.Duration, bool) {
	if timeout.Milliseconds {
		return time.Duration(int32(value)) * time.Millisecond, true
	}
	seconds, nanoseconds, ok := t.pair(value)
	return time.Duration(seconds)*time.Second + time.Duration(nanoseconds), ok && seconds < endless && nanoseconds < 1e9
}

// Frozen returns the waiters of the processes, which have been frozen since [Look] found these.
// v1 is set for the freezer of cgroup v1.
func (before Waiters) Frozen(pids []int, scope Scope, v1 bool) (waiters Waiters) {
	const patience = 250 * time.Millisecond
	giveUp := uptime() + patience
	earlier := map[Task]Waiter{}
	for _, w := range before {
		earlier[w.Task] = w
	}
	for _, task := range Tasks(pids) {
		call, err := task.call()
		for errors.Is(err, errRunning) && uptime() < giveUp { // it is on its way to the freezer
			time.Sleep(50 * time.Microsecond)
			call, err = task.call()
		}
		w, known := earlier[task]
		if known && w.stillIn(call, err, v1) {
			waiters = append(waiters, w)
		} else if err == nil && task.endangers(call, scope) {
			waiters = append(waiters, newWaiter(task, call, task.file("status")))
		}
	}
	return slices.DeleteFunc(waiters, func(w Waiter) bool { return native().kindOf(w.Number) == restart })
}

// stillIn reports whether nothing but the freeze has woken the thread. On arm64 a thread that it has woken shows no
// call any more, and its first argument has given way to the result.
func (w Waiter) stillIn(now Call, err error, v1 bool) bool {
	allowed := w.Sleeps + 1
	if v1 && native().kindOf(w.Number).frozenInPlace() {
		allowed = w.Sleeps
	}
	return (err != nil || now.Args == w.Args) && sleepsIn(w.file("status")) <= allowed
}
