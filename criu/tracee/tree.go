// Package tracee makes threads run system calls, by ptrace: a clone's before their first instruction, and a frozen source's.
//
// CRIU lets a clone run at once, and a stop by signal would be noticed by parents and handlers. So the images are edited to
// park each thread: it blocks all signals, and waits on a futex that nobody wakes. [Finish] then sends it on its way.
package tracee

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/task"
)

// Parked describes a thread that waits for [Finish].
type Parked struct {
	// Gadget is the address of the system call instruction that it waits in.
	Gadget uint64
	// Resume and Blocked are the registers and the signal mask that it goes on with.
	Resume  Registers
	Blocked uint64
}

// Registers are the two that say where a thread is, and those that a system call reads or changes.
type Registers struct {
	PC, SP uint64
	// Number is RAX or X8.
	Number uint64
	Args   [6]uint64
	// RCX and R11 are amd64's.
	RCX, R11 uint64
}

// A Tree is all of a container's threads, stopped. Only the goroutine that was given it may use it.
type Tree struct {
	threads []*Thread
	byID    map[uint32]*Thread
	// traced are the host's IDs of the threads that must be let go. Those that are waited for have true.
	traced map[int]bool
	// born is the last that has stopped without being among them.
	born int
	// lasting are the options that a borrowed thread keeps.
	lasting int
}

// Finish stops the parked threads of init and its descendants, calls use, and lets them go on.
// parked is by the container's thread IDs. After an error, or once ctx ends, the processes are killed.
func Finish(ctx context.Context, initPID int, parked map[uint32]Parked, use func(*Tree) error) (err error) {
	runtime.LockOSThread() // a tracer is a thread
	defer runtime.UnlockOSThread()
	listed, err := task.Tree(initPID)
	if err != nil {
		return err
	}
	tree := &Tree{byID: map[uint32]*Thread{}, traced: map[int]bool{}}
	kill := func() {
		for _, t := range listed {
			_ = unix.Tgkill(t.HostPID, t.HostID, unix.SIGKILL) // it may have ended
		}
	}
	defer context.AfterFunc(ctx, kill)()
	finished := false
	defer func() { // also after a panic, upon which the pod starts cold
		if !finished {
			kill()
			tree.reap()
			err = errors.Join(context.Cause(ctx), err)
		}
	}()
	if err := tree.seize(listed, parked); err != nil {
		return err
	}
	if err := use(tree); err != nil {
		return err
	}
	if err := tree.release(); err != nil {
		return err
	}
	finished = true
	return nil
}

// Thread returns the one with an ID of the container's.
func (tree *Tree) Thread(id uint32) (*Thread, error) {
	t, ok := tree.byID[id]
	if !ok {
		return nil, fmt.Errorf("the clone has no thread %d", id)
	}
	return t, nil
}

// Process returns a process's main thread.
func (tree *Tree) Process(pid uint32) (*Thread, error) { return tree.Thread(pid) }

// Threads returns all, in the order of [task.Tree].
func (tree *Tree) Threads() []*Thread { return tree.threads }

func (tree *Tree) seize(listed []task.Thread, parked map[uint32]Parked) error {
	if len(listed) != len(parked) {
		return fmt.Errorf("the clone has %d threads, and the dump %d", len(listed), len(parked))
	}
	for _, found := range listed {
		t := &Thread{Thread: found, Parked: parked[found.ID], tree: tree}
		tree.threads = append(tree.threads, t)
		tree.byID[t.ID] = t
		if err := t.seize(); err != nil {
			return fmt.Errorf("stop thread %d: %w", t.ID, err)
		}
	}
	return nil
}

// release lets no thread go before all are ready. The main thread is first, as it is for a signal to its process.
func (tree *Tree) release() error {
	for _, t := range tree.threads {
		if err := t.unpark(); err != nil {
			return fmt.Errorf("prepare thread %d to go on: %w", t.ID, err)
		}
	}
	for _, t := range tree.threads {
		// A thread that is no longer stopped was killed by one that runs, as exit and exec do.
		err := unix.PtraceDetach(t.HostID)
		if err == nil {
			delete(tree.traced, t.HostID)
		} else if !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("let thread %d go: %w", t.ID, err)
		}
	}
	tree.reap()
	return nil
}

// next waits for any thread. To wait for one alone could take for ever: the
// kernel tells of a main thread's death only once the others have been waited for.
func (tree *Tree) next() (hostID int, status unix.WaitStatus, err error) {
	for !tree.traced[hostID] {
		hostID, status, err = tree.wait(0)
		if err != nil {
			return 0, 0, err
		}
	}
	if !status.Stopped() {
		delete(tree.traced, hostID)
	}
	return hostID, status, nil
}

// wait returns the ID zero if there is no news.
func (tree *Tree) wait(flags int) (hostID int, status unix.WaitStatus, err error) {
	// These flags leave the caller's children, and other threads' tracees, to those who wait for them.
	hostID, err = unix.Wait4(-1, &status, unix.WCLONE|unix.WNOTHREAD|flags, nil)
	if errors.Is(err, unix.EINTR) {
		return 0, 0, nil
	}
	if _, known := tree.traced[hostID]; !known && status.Stopped() {
		tree.born = hostID
	}
	return hostID, status, err
}

// reap waits for the threads that were killed. Until then, their parents and their cgroup would.
func (tree *Tree) reap() {
	for len(tree.traced) > 0 {
		if _, _, err := tree.next(); err != nil {
			return
		}
	}
}
