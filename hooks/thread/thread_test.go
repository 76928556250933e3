package thread

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestThreadsAreNeverMainNorReused(t *testing.T) {
	seen := map[int]bool{unix.Getpid(): true}
	for range 200 {
		ids := make(chan int)
		Go(func() error {
			ids <- unix.Gettid()
			return nil
		})
		id := <-ids
		if seen[id] {
			t.Fatalf("thread %d is the main one, or was used before", id)
		}
		seen[id] = true
	}
}

func TestPanicComesBackAsAnError(t *testing.T) {
	if err := <-Go(func() error { panic("out of range") }); err == nil || !strings.Contains(err.Error(), "out of range") {
		t.Fatalf("got %v, want the panic", err)
	}
}
