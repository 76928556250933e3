package record

import (
	"os"
	"path/filepath"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// A Use is something that was done to a container from outside. What completes "it last had".
type Use struct {
	What string    `json:"what"`
	At   time.Time `json:"at"`
}

// MarkUsed keeps the container's pod from sleeping for a while. Where it cannot be written, the pod is still woken.
func (d Dir) MarkUsed(what string) { _ = disk.Write(d.file("used.json"), Use{what, time.Now()}) }

// Used is zero until MarkUsed has been called.
func (d Dir) Used() Use {
	last, _ := disk.Read[Use](d.file("used.json"))
	return last
}

// SleepSocket is served while a pod sleeps.
func (r Root) SleepSocket(podUID string) string { return filepath.Join(r.podDir(podUID), "sleep.sock") }

// MakePod makes the directory of a pod's records.
func (r Root) MakePod(podUID string) error { return os.MkdirAll(r.podDir(podUID), 0o700) }
