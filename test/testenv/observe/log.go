// Package observe looks at Rekindle and at its workloads from the outside, as an operator would.
package observe

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// Patience bounds every wait. It only makes a failure end.
const Patience = 2 * time.Minute

// A Step is what a line of the daemon's log is about.
type Step string

// The steps of a container.
const (
	Start     Step = "start"
	Queued    Step = "queued"
	Capturing Step = "capturing"
	Thawed    Step = "thawed"
	Capture   Step = "capture"
	Push      Step = "push"
	GPU       Step = "gpu"
)

// An Entry is a line of the daemon's log.
type Entry struct {
	Time          time.Time `json:"time"`
	Step          Step      `json:"msg"`
	ContainerID   string    `json:"containerID"`
	Reason        string    `json:"reason"`
	Message       string    `json:"message"`
	Snapshot      string    `json:"snapshot"`
	FreezeSeconds float64   `json:"freezeSeconds"`
}

// Logged returns what the daemon has logged of one step of a container.
func Logged(containerID string, step Step) ([]Entry, error) {
	log, err := testenv.Rekindled.Log()
	var entries []Entry
	for line := range strings.Lines(log) {
		var entry Entry
		if !strings.Contains(line, containerID) || json.Unmarshal([]byte(line), &entry) != nil {
			continue
		}
		if entry.ContainerID == containerID && entry.Step == step {
			entries = append(entries, entry)
		}
	}
	return entries, err
}

// Await waits for the first entry of a step.
func Await(ctx context.Context, containerID string, step Step) (first Entry, err error) {
	err = wait.For(ctx, Patience, fmt.Sprintf("the %s of container %.12s", step, containerID), func(context.Context) error {
		entries, err := Logged(containerID, step)
		if len(entries) == 0 {
			return fmt.Errorf("it is not in the daemon's log (%w)", err)
		}
		first = entries[0]
		return nil
	})
	return first, err
}

// Expect is Await for an entry that must have a reason.
func Expect(ctx context.Context, containerID string, step Step, reason string) (Entry, error) {
	entry, err := Await(ctx, containerID, step)
	if err == nil && entry.Reason != reason {
		err = fmt.Errorf("the %s of container %.12s is %s (%s), want %s", step, containerID, entry.Reason, entry.Message, reason)
	}
	return entry, err
}

// AwaitRequest returns when the daemon first took up a request.
func AwaitRequest(ctx context.Context, id string) (time.Time, error) {
	return awaitLine(ctx, time.Time{}, `"id":"`+id+`"`)
}

// AwaitFetch returns when a namespace's first download after a time was complete.
func AwaitFetch(ctx context.Context, namespace string, after time.Time) (time.Time, error) {
	return awaitLine(ctx, after, `"namespace":"`+namespace+`"`, `"reason":"Fetched"`)
}

func awaitLine(ctx context.Context, after time.Time, fields ...string) (at time.Time, err error) {
	err = wait.For(ctx, Patience, "a line with "+strings.Join(fields, " and "), func(context.Context) error {
		log, err := testenv.Rekindled.Log()
		for line := range strings.Lines(log) {
			var entry Entry
			lacks := slices.ContainsFunc(fields, func(field string) bool { return !strings.Contains(line, field) })
			if !lacks && json.Unmarshal([]byte(line), &entry) == nil && entry.Time.After(after) {
				at = entry.Time
				return nil
			}
		}
		return fmt.Errorf("it is not in the daemon's log (%w)", err)
	})
	return at, err
}
