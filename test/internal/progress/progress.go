// Package progress tells the user what a slow set-up is doing.
package progress

import (
	"fmt"
	"os"
	"time"
)

const reminderInterval = 15 * time.Second

// Say prints one line on standard error.
func Say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "testenv: "+format+"\n", args...)
}

// Step announces work, and repeats that it goes on until done is called.
func Step(doing string) (done func()) {
	Say("%s", doing)
	return IfSlow(doing)
}

// IfSlow is Step for work that is mostly too quick to be worth a line.
func IfSlow(doing string) (done func()) {
	start := time.Now()
	finished := make(chan struct{})
	go func() {
		reminders := time.Tick(reminderInterval)
		for {
			select {
			case <-finished:
				return
			case <-reminders:
				Say("still %s (%s)", doing, time.Since(start).Round(time.Second))
			}
		}
	}()
	return func() { close(finished) }
}
