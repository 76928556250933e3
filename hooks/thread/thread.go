// Package thread runs code on threads whose credentials and namespaces it may change.
package thread

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Go starts fn on a thread that ends with it.
func Go(fn func()) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			fn()
			return
		}
		// The main thread never ends, and /proc/self shows it. Occupy it until fn has another.
		defer runtime.UnlockOSThread()
		placed := make(chan struct{})
		Go(func() {
			close(placed)
			fn()
		})
		<-placed
	}()
}

// InNetwork runs fn in a network namespace. A socket that fn's own goroutine makes stays in there.
func InNetwork(namespace *os.File, fn func() error) error {
	result := make(chan error, 1)
	Go(func() {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			result <- fmt.Errorf("enter the pod's network: %w", err)
			return
		}
		result <- fn()
	})
	return <-result
}

// NewNetwork makes an empty network namespace, which lasts while the file is open.
func NewNetwork() (namespace *os.File, err error) {
	done := make(chan struct{})
	Go(func() {
		defer close(done)
		if err = unix.Unshare(unix.CLONE_NEWNET); err != nil {
			err = fmt.Errorf("make a network namespace: %w", err)
			return
		}
		namespace, err = os.Open("/proc/thread-self/ns/net")
	})
	<-done
	return namespace, err
}
