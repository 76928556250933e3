package thread

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestThreadsAreNeverMainNorReused(t *testing.T) {
	seen := map[int]bool{unix.Getpid(): true}
	for range 200 {
		ids := make(chan int)
		Go(func() { ids <- unix.Gettid() })
		id := <-ids
		if seen[id] {
			t.Fatalf("thread %d is the main one, or was used before", id)
		}
		seen[id] = true
	}
}
