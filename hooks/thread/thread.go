// Package thread runs code on threads whose credentials and namespaces it may change.
package thread

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Go starts fn on a thread that ends with it. The channel gets fn's error, or its panic as one.
func Go(fn func() error) <-chan error {
	result := make(chan error, 1)
	start(func() {
		defer func() {
			if cause := recover(); cause != nil {
				result <- fmt.Errorf("panic: %v", cause)
			}
		}()
		result <- fn()
	})
	return result
}

func start(fn func()) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			fn()
			return
		}
		// The main thread never ends, and /proc/self shows it. Occupy it until fn has another.
		defer runtime.UnlockOSThread()
		placed := make(chan struct{})
		start(func() {
			close(placed)
			fn()
		})
		<-placed
	}()
}

// In runs fn in a namespace. kind is the namespace's CLONE_NEW flag.
func In(namespace *os.File, kind int, fn func() error) error {
	return <-Go(func() error {
		if err := unix.Setns(int(namespace.Fd()), kind); err != nil {
			return fmt.Errorf("enter the pod's namespace: %w", err)
		}
		return fn()
	})
}

// InNetwork runs fn in a network namespace. A socket that fn's own goroutine makes stays in there.
func InNetwork(namespace *os.File, fn func() error) error {
	return In(namespace, unix.CLONE_NEWNET, fn)
}

// NewNetwork makes an empty network namespace, which lasts while the file is open.
func NewNetwork() (namespace *os.File, err error) {
	err = <-Go(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		namespace, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	return namespace, err
}
