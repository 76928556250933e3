package phase

import (
	"slices"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

var (
	ownRelease   = Release{Action: &hooks.Action{File: &hooks.File{Path: "/own"}}}
	otherRelease = Release{Action: &hooks.Action{File: &hooks.File{Path: "/other"}}}

	firstOrder   = Order{Automatic: true, First: true, Release: ownRelease}
	namedOrder   = Order{Name: "golden", Release: ownRelease}
	plainRequest = Order{Request: "plain", Name: "plain", Release: ownRelease}
	ownRequest   = Order{Request: "own", Name: "own", Release: otherRelease}

	accepted    = Accepted{At: time.Unix(1, 0).UTC()}
	succeeded   = Result{Verdict: Succeeded, Outcome: reason.Outcome{Reason: reason.Captured}, Snapshot: &exchange.Snapshot{}}
	skipped     = Result{Verdict: Skipped, Outcome: reason.Outcome{Reason: reason.Skipped}}
	refused     = Result{Verdict: Refused, Outcome: reason.Outcome{Reason: reason.Unsupported}}
	interrupted = Result{Verdict: Interrupted, Outcome: reason.Outcome{Reason: reason.CaptureInterrupted}}
	restart     = DaemonRestarted{Result: interrupted}
)

func warmed(orders ...Order) []Event {
	return []Event{StartedCold{}, Warmed{Orders: orders, Instead: skipped, Awaited: &ownRelease}}
}

func TestPaths(t *testing.T) {
	serving := []Event{Restored{Instead: skipped}}
	freeze := []Event{accepted, Dequeued{}, Quiesced{}}
	capture := slices.Concat(freeze, []Event{Dumped{}, Thawed{}, Released{}, Committed{succeeded}})
	recovery := []Event{restart, Thawed{}, Released{}}
	ask := []Event{Ordered{plainRequest}}
	for name, c := range map[string]struct {
		events [][]Event
		phase  Phase
		// told lists each postCheckpoint as its file and its event.
		told          []string
		shown, answer reason.Reason
	}{
		"a clone is told nothing": {
			events: [][]Event{serving}, phase: Serving, shown: reason.Skipped,
		},
		"a cold start without an order is released": {
			events: [][]Event{warmed(), {Released{}}}, phase: Serving, told: []string{"/own skipped"}, shown: reason.Skipped,
		},
		"a capture releases once": {
			events: [][]Event{warmed(firstOrder), capture}, phase: Serving, told: []string{"/own captured"}, shown: reason.Captured,
		},
		"a replica's capture is no failure": {
			events: [][]Event{warmed(firstOrder), {Failed{skipped}, Released{}}},
			phase:  Serving, told: []string{"/own skipped"}, shown: reason.Skipped,
		},
		"a refusal releases": {
			events: [][]Event{warmed(firstOrder), {Failed{refused}, Released{}}},
			phase:  Serving, told: []string{"/own failed"}, shown: reason.Unsupported,
		},
		"a later refusal tells the application nothing": {
			events: [][]Event{serving, {Ordered{namedOrder}, Failed{refused}}}, phase: Serving, shown: reason.Unsupported,
		},
		"a refused request leaves the condition": {
			events: [][]Event{serving, ask, {Failed{refused}}}, phase: Serving, shown: reason.Skipped, answer: reason.Unsupported,
		},
		"a request gets the application while it still waits": {
			events: [][]Event{warmed(plainRequest), capture},
			phase:  Serving, told: []string{"/own captured"}, shown: reason.Captured, answer: reason.Captured,
		},
		"a request's own action does not stand for the container's": {
			events: [][]Event{warmed(ownRequest), capture, {Released{}}},
			phase:  Serving, told: []string{"/other captured", "/own skipped"}, shown: reason.Captured,
		},
		"a request with its own probe goes back to warming": {
			events: [][]Event{{StartedCold{}}, ask, capture},
			phase:  Warming, told: []string{"/own captured"}, shown: reason.Captured, answer: reason.Captured,
		},
		"a failed postCheckpoint outlasts the commit": {
			events: [][]Event{serving, ask, freeze, {Dumped{}, Thawed{}, Released{"no"}, Committed{succeeded}}},
			phase:  Serving, told: []string{"/own captured"}, shown: reason.PostCheckpointFailed, answer: reason.PostCheckpointFailed,
		},
		"a restart in the queue checks again": {
			events: [][]Event{warmed(firstOrder), {accepted, restart}, capture},
			phase:  Serving, told: []string{"/own captured"}, shown: reason.Captured,
		},
		"a restart in a freeze thaws and releases": {
			events: [][]Event{warmed(firstOrder), freeze, recovery},
			phase:  Serving, told: []string{"/own failed"}, shown: reason.CaptureInterrupted,
		},
		"a restart after the commit finds the snapshot": {
			events: [][]Event{serving, ask, freeze, {Dumped{}, Thawed{}, Released{}, DaemonRestarted{succeeded}}},
			phase:  Serving, told: []string{"/own captured"}, shown: reason.Captured, answer: reason.Captured,
		},
		"a request is tried twice": {
			events: [][]Event{serving, ask, freeze, recovery, freeze, recovery},
			phase:  Serving, told: []string{"/own failed", "/own failed"},
			shown: reason.CaptureInterrupted, answer: reason.CaptureInterrupted,
		},
	} {
		t.Run(name, func(t *testing.T) {
			state := New()
			var told []string
			for _, event := range slices.Concat(c.events...) {
				var effects []Effect
				state, effects = Next(state, event)
				if slices.Contains(effects, Deliver) {
					told = append(told, state.Owed.Action.File.Path+" "+string(state.Owed.Event))
				}
			}
			if state.Phase != c.phase || !slices.Equal(told, c.told) {
				t.Errorf("it is %s and was told %q, want %s and %q", state.Phase, told, c.phase, c.told)
			}
			if shown := state.Outcome().Reason; shown != c.shown {
				t.Errorf("the pod shows %q, want %q", shown, c.shown)
			}
			if answer := state.Answers[plainRequest.Request]; answer.Reason != c.answer || answer.Final != (c.answer != "") {
				t.Errorf("the answer is %+v, want a final %q", answer, c.answer)
			}
		})
	}
}
