package tracee

import (
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// longestCall is for one call.
const longestCall = 30 * time.Second

// A Frozen container is one whose threads can be borrowed.
type Frozen struct {
	// Threads are those to borrow, in the order of [task.Tree]. PIDs are all of the container's processes.
	Threads []task.Thread
	PIDs    []int
	// Freeze returns once the container is frozen again.
	Thaw, Freeze func() error
}

// Borrow has each thread run calls for use. None runs code of its own meanwhile, and the container is left frozen, as after
// a dump. If the caller dies, so does the one process whose registers are changed at that moment. 32-bit ones are left out.
func Borrow(container Frozen, use func(*Thread) error) error {
	var tracer int
	err := <-thread.Go(func() (err error) {
		tracer = unix.Gettid()
		tree := &Tree{traced: map[int]bool{}}
		if err := tree.interrupt(container); err != nil {
			return err
		}
		if err := container.Thaw(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, container.Freeze()) }()
		if err := tree.awaitStops(); err != nil {
			return err
		}
		return tree.borrowEach(use)
	})
	task.AwaitEnd(tracer) // the next tracer must find the threads free
	return err
}

// BorrowStopped has a thread run calls that the calling thread has interrupted, with all others of its process. The thread is
// left stopped, with PTRACE_O_EXITKILL. A 32-bit one is left out.
func BorrowStopped(stopped task.Thread, use func(*Thread) error) error {
	tree := &Tree{traced: map[int]bool{stopped.HostID: false}, lasting: unix.PTRACE_O_EXITKILL}
	tree.threads = []*Thread{{Thread: stopped, tree: tree}}
	return tree.borrowEach(use)
}

// interrupt has each thread stop as soon as it is thawed.
func (tree *Tree) interrupt(container Frozen) error {
	for _, pid := range container.PIDs {
		ids, err := task.IDs(pid)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if task.Ptrace(unix.PTRACE_SEIZE, id, unix.PTRACE_O_TRACESYSGOOD) == nil && unix.PtraceInterrupt(id) == nil {
				tree.traced[id] = false
			}
		}
	}
	for _, t := range container.Threads {
		if _, seized := tree.traced[t.HostID]; !seized {
			return fmt.Errorf("thread %d has been killed, or a debugger is attached to it", t.ID)
		}
		tree.threads = append(tree.threads, &Thread{Thread: t, tree: tree})
	}
	return nil
}

// awaitStops polls, because a thread in vfork never stops while its child is held. It is as patient as CRIU.
func (tree *Tree) awaitStops() error {
	const patience = 10 * time.Second
	giveUp := time.Now().Add(patience)
	told := map[int]unix.WaitStatus{}
	for _, t := range tree.threads {
		for told[t.HostID] == 0 {
			hostID, status, err := tree.wait(unix.WNOHANG)
			switch {
			case err != nil:
				return err
			case hostID != 0:
				told[hostID] = status
			case time.Now().After(giveUp):
				return fmt.Errorf("thread %d did not stop within %v", t.ID, patience)
			default:
				task.Nap()
			}
		}
		if !task.IsEventStop(told[t.HostID]) {
			return fmt.Errorf("thread %d was killed", t.ID)
		}
	}
	return nil
}

func (tree *Tree) borrowEach(use func(*Thread) error) (err error) {
	var gadget uint64
	for i, t := range tree.threads {
		if i == 0 || t.HostPID != tree.threads[i-1].HostPID {
			gadget, err = t.findGadget()
			if err != nil {
				return err
			}
		}
		if gadget <= math.MaxUint32 {
			continue
		}
		t.Gadget = gadget
		// A thread that has been sent into code of its own may never stop, and the node's other captures would wait.
		t.runaway = time.AfterFunc(longestCall, func() { _ = unix.Tgkill(t.HostPID, t.HostID, unix.SIGKILL) })
		err := t.borrow(use)
		t.runaway.Stop()
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Thread) borrow(use func(*Thread) error) (err error) {
	var own unix.PtraceRegs
	if err := unix.PtraceGetRegs(t.HostID, &own); err != nil || !isNative(&own) {
		return err
	}
	t.abortSequence(&own)
	if err := t.signalMask(unix.PTRACE_GETSIGMASK, &t.Blocked); err != nil {
		return err
	}
	if err := unix.PtraceSetOptions(t.HostID, options); err != nil {
		return err
	}
	t.tree.traced[t.HostID] = true
	defer func() { err = errors.Join(err, t.freeScratch(), t.giveBack(&own)) }()
	if err := t.signalMask(unix.PTRACE_SETSIGMASK, new(uint64(math.MaxUint64))); err != nil {
		return err
	}
	return use(t)
}

// giveBack stops the thread where it was found: at the point where the kernel decides whether to restart its own call.
func (t *Thread) giveBack(own *unix.PtraceRegs) error {
	if err := errors.Join(unix.PtraceInterrupt(t.HostID), unix.PtraceCont(t.HostID, 0)); err != nil {
		return err
	}
	if err := t.await(unix.PTRACE_CONT, task.IsEventStop); err != nil {
		return err
	}
	t.tree.traced[t.HostID] = false
	if err := errors.Join(unix.PtraceSetRegs(t.HostID, own), t.signalMask(unix.PTRACE_SETSIGMASK, &t.Blocked)); err != nil {
		return err
	}
	return unix.PtraceSetOptions(t.HostID, unix.PTRACE_O_TRACESYSGOOD|t.tree.lasting)
}
