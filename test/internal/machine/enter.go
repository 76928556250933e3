package machine

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// Enter starts cmd inside the machine, in the present working directory. It is
// an ordinary child otherwise, with our terminal and process group.
func (m Machine) Enter(cmd *exec.Cmd) (err error) {
	cmd.Dir, err = os.Getwd()
	if err != nil {
		return err
	}
	if err := checkVisible(cmd.Dir); err != nil {
		return err
	}
	return m.Within(cmd.Start)
}

// Within runs f on a thread that is in the machine's namespaces.
func (m Machine) Within(f func() error) error {
	pid, err := m.InitPID()
	if err != nil {
		return err
	}
	return onSpareThread(func() error {
		if err := join(pid); err != nil {
			return fmt.Errorf("entering the environment: %w", err)
		}
		return f()
	})
}

// InitPID returns the machine's first process, as numbered outside.
func (m Machine) InitPID() (int, error) {
	pids, err := m.pids()
	return pids.Init, err
}

// join moves the calling thread, and so its children, into a process's namespaces.
func join(pid int) error {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pidfd)
	// A thread that shares its root with others may not change mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	return unix.Setns(pidfd, namespaces)
}

// onSpareThread runs f on a thread that ends afterwards.
func onSpareThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- f()
			return
		}
		// The main thread cannot end. Holding it makes the next try land elsewhere.
		defer runtime.UnlockOSThread()
		result <- onSpareThread(f)
	}()
	return <-result
}
