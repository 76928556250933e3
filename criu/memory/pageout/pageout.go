// Package pageout stops idle processes, moves their memory to a file, and brings it back as they go on.
//
// The memory stays what it was. Its pages are discarded, and a userfaultfd reports each that is missed. The processes run
// at once, while all pages return in the background. After that they are ordinary processes, with nothing attached.
package pageout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/hooks/thread"
)

var (
	// ErrLost means that memory could not be brought back, and so the processes were killed.
	ErrLost = errors.New("the processes were killed, because their memory could not be brought back")
	// ErrEnded means that a process was killed while it was stopped. The others go on.
	ErrEnded = errors.New("a process has ended")
)

// A Sleep is one stop of a set of processes.
type Sleep struct {
	// PIDs lists the processes.
	PIDs func() []int
	// File holds the pages. What an earlier sleep has left in it is not written again.
	File string
	// MinFreePercent of its disk must stay free.
	MinFreePercent int64
	// MostEager bounds [Sizes.Eager], unless it is zero. The rest of that memory stays.
	MostEager int64
	// Watchdog are the arguments, from the zeroth on, that make this program kill the processes and then exit.
	Watchdog []string

	// Stopped is called once no thread runs. An error ends the sleep.
	Stopped func() error
	// Asleep is called once the memory is gone.
	Asleep func(Sizes)
	// Waking is called before any thread goes on, and Resumed once all do.
	Waking, Resumed func()
}

// Sizes are in bytes.
type Sizes struct {
	// Freed is the memory that was given back, and Written what the file did not have of it.
	Freed   int64 `json:"freed"`
	Written int64 `json:"written"`
	// Eager is the part that must be back before the first instruction.
	Eager int64 `json:"eager"`
}

// sleep belongs to the tracer's thread.
type sleep struct {
	Sleep
	stopped   map[int]*blocked.Stopped
	processes []*process
	file      *pageFile
	// watchdog is a PID, or zero.
	watchdog int
}

// Run keeps the processes stopped until ctx ends. It returns once they run and have all their memory, whatever the error.
// If the caller dies before that, so do they.
func (s Sleep) Run(ctx context.Context) error {
	var tracer int
	current := &sleep{Sleep: s}
	err := <-thread.Go(func() error {
		tracer = unix.Gettid()
		return current.run(ctx)
	})
	task.AwaitEnd(tracer)
	for _, p := range current.processes {
		p.regainHugePages()
	}
	return err
}

func (s *sleep) run(ctx context.Context) (err error) {
	woken := false
	defer func() { // also after a panic
		if !woken {
			s.kill()
		}
		s.close()
	}()
	ended := s.rest(ctx)
	s.Waking()
	if err := s.wake(); err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	woken = true
	return ended
}

// rest returns when it is time to wake.
func (s *sleep) rest(ctx context.Context) (err error) {
	if os.Getpagesize() != pageSize {
		return errors.New("the node's pages are not of 4 KiB")
	}
	s.stopped, err = blocked.StopIdle(s.PIDs)
	if err != nil {
		return err
	}
	if err := s.Stopped(); err != nil {
		return err
	}
	sizes, err := s.pageOut(ctx)
	if err != nil {
		return err
	}
	children := make(chan os.Signal, 1)
	signal.Notify(children, unix.SIGCHLD)
	defer signal.Stop(children)
	s.Asleep(sizes)
	for s.allAlive() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-children:
		}
	}
	return ErrEnded
}

func (s *sleep) pageOut(ctx context.Context) (sizes Sizes, err error) {
	if err := s.survey(); err != nil {
		return sizes, err
	}
	s.file, err = openPageFile(s.File, s.MinFreePercent)
	if err != nil {
		return sizes, err
	}
	sizes.Written, err = s.file.save(ctx, s.processes)
	if err != nil {
		return sizes, err
	}
	// From here on the threads cannot run without their tracer.
	for tid := range s.stopped {
		if err := unix.PtraceSetOptions(tid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL); err != nil {
			return sizes, ErrEnded
		}
	}
	defer s.startWatchdog()
	for _, p := range s.processes {
		if err := p.discard(ctx, cmp.Or(s.MostEager, math.MaxInt64)-sizes.Eager); err != nil {
			return sizes, err
		}
		sizes.Freed += p.size(func(b *block) pageSet { return b.out })
		sizes.Eager += p.size(func(b *block) pageSet { return b.out.without(b.lazy) })
	}
	return sizes, nil
}

// allAlive goes by ptrace, which takes a request only for a thread that is still stopped.
func (s *sleep) allAlive() bool {
	held := slices.Collect(maps.Keys(s.stopped))
	if s.watchdog != 0 {
		held = append(held, s.watchdog)
	}
	return !slices.ContainsFunc(held, hasEnded)
}

func hasEnded(stopped int) bool {
	_, err := unix.PtraceGetEventMsg(stopped)
	return err != nil
}

// kill takes all, since the others may share memory with one that has lost some.
func (s *sleep) kill() {
	if !slices.ContainsFunc(s.processes, func(p *process) bool { return !p.isWhole() }) {
		return
	}
	for _, pid := range s.PIDs() {
		_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
	}
}

// close ends the userfaultfds, upon which the kernel serves faults by itself again.
func (s *sleep) close() {
	s.stopWatchdog()
	for _, p := range s.processes {
		p.faults.close()
		p.faults = nil
	}
	s.file.close()
	s.file = nil
}
