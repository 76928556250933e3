package hooks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// abandonAfter lets a call that is not stuck finish, so that it has no effect after its hook returned.
const abandonAfter = 250 * time.Millisecond

var (
	errExited = fmt.Errorf("the container has exited: %w", os.ErrProcessDone)
	errStuck  = errors.New("the container's file system did not answer in time")
)

// container is a Target whose init is pinned, so that a reused PID is never mistaken for it.
type container struct {
	Target
	init  process
	pidfd *os.File
	// busy is held while a call of isolated runs.
	busy chan struct{}
}

func openContainer(t Target) (*container, error) {
	fd, err := unix.PidfdOpen(t.PID, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil, errExited
	}
	if err != nil {
		return nil, fmt.Errorf("open process %d: %w", t.PID, err)
	}
	// os.NewFile hands only non-blocking descriptors to the poller.
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	c := &container{Target: t, pidfd: os.NewFile(uintptr(fd), "pidfd"), busy: make(chan struct{}, 1)}
	c.init, err = openProcess(t.PID)
	// Checked second: if the process still lives, the PID was still its own just now.
	if hasExited(uintptr(fd)) {
		err = errExited
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *container) close() {
	c.init.close()
	_ = c.pidfd.Close()
}

// watch returns a context that also ends, with errExited, when init exits.
func (c *container) watch(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		// Closing the container ends the read with an error.
		if conn, err := c.pidfd.SyscallConn(); err == nil && conn.Read(hasExited) == nil {
			cancel(errExited)
		}
	}()
	return ctx, cancel
}

func hasExited(pidfd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// isolated runs fn on a disposable thread, and stops waiting soon after ctx ends. A container can
// stall a system call for good, with a FUSE or NFS mount, so it gets to hold one thread at most.
func (c *container) isolated(ctx context.Context, fn func() error) error {
	select {
	case c.busy <- struct{}{}:
	case <-ctx.Done():
		return errStuck
	}
	result := thread.Go(func() error {
		defer func() { <-c.busy }()
		return fn()
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(abandonAfter):
		return errStuck
	}
}
