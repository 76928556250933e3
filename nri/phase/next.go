package phase

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

// Next returns the state after an event, and the effects to run once that state is on record.
// An event that means nothing in the state's phase changes nothing.
func Next(state State, event Event) (State, []Effect) {
	t := &transition{State: state}
	t.Queue = slices.Clone(state.Queue)
	t.Answers = maps.Clone(state.Answers)
	event.apply(t)
	return t.State, t.effects
}

// transition is a copy of a state on its way to the next.
type transition struct {
	State
	effects []Effect
}

func (t *transition) in(phases ...Phase) bool { return slices.Contains(phases, t.Phase) }

func (t *transition) run(effects ...Effect) { t.effects = append(t.effects, effects...) }

func (t *transition) enter(phase Phase, effects ...Effect) {
	t.Phase = phase
	t.run(effects...)
}

func (NotSelected) apply(t *transition) {
	if t.in(Created) {
		t.enter(Unmanaged, EndWatch)
	}
}

func (StartedCold) apply(t *transition) {
	if t.in(Created) {
		t.enter(Warming, CountStart)
	}
}

func (e Restored) apply(t *transition) {
	if t.in(Created) {
		t.enter(Warming, CountStart)
		Warmed(e).apply(t)
	}
}

func (e Warmed) apply(t *transition) {
	if !t.in(Warming) {
		return
	}
	t.Warm = true
	t.WarmUp = e.WarmUp
	t.Awaited = telling(e.Awaited, hooks.Skipped)
	for _, order := range e.Orders {
		t.enqueue(order)
	}
	t.Name = e.Name
	if !t.HasOrder("") {
		t.Last = e.Instead
	}
	t.takeNext()
}

func (e Ordered) apply(t *transition) {
	if t.in(Created, Unmanaged, HandedOff, Exited) {
		return
	}
	t.enqueue(e.Order)
	if t.in(Warming, Serving) && len(t.Queue) > 0 {
		t.takeNext()
	}
}

func (e Accepted) apply(t *transition) {
	if t.in(Checking) {
		t.Queue[0].Accepted = e.At
		t.ReleaseFailure = ""
		t.enter(Queued, Wait)
	}
}

func (Dequeued) apply(t *transition) {
	if !t.in(Queued) {
		return
	}
	release := &t.Queue[0].Release
	// This stands unless the dump succeeds, so a new daemon finds it on record.
	t.Owed = telling(release, hooks.Failed)
	// A request may bring a postCheckpoint of its own. The container's is then still awaited.
	if t.Awaited != nil && reflect.DeepEqual(t.Awaited.Action, release.Action) {
		t.Awaited = nil
	}
	t.enter(Quiescing, Quiesce)
}

func (Quiesced) apply(t *transition) {
	if t.in(Quiescing) {
		t.enter(Frozen, Dump)
	}
}

func (Dumped) apply(t *transition) {
	if t.in(Frozen) {
		t.run(Thaw)
	}
}

func (e Kept) apply(t *transition) {
	if !t.in(Frozen) || !t.Current().Keep {
		return
	}
	t.conclude(e.Result)
	t.dequeue()
	t.Awaited = nil
	t.Owed = nil
	t.enter(HandedOff, Discard, EndWatch)
}

func (e Failed) apply(t *transition) {
	switch t.Phase {
	case Checking, Queued:
		t.conclude(e.Result)
		t.run(Discard)
		t.finish()
	case Quiescing:
		t.conclude(e.Result)
		t.enter(Releasing, Deliver, Discard)
	case Frozen:
		t.conclude(e.Result)
		t.run(Thaw)
	}
}

func (Thawed) apply(t *transition) {
	if !t.in(Frozen) {
		return
	}
	if t.Capturing() {
		t.Owed = telling(t.Owed, hooks.Captured)
		t.enter(Releasing, Deliver, Commit)
	} else {
		t.enter(Releasing, Deliver, Discard)
	}
}

func (e Released) apply(t *transition) {
	if !t.in(Releasing) {
		return
	}
	t.Owed = nil
	if e.Failure != "" {
		t.ReleaseFailure = e.Failure
	}
	if t.Capturing() {
		t.enter(Committing)
	} else {
		t.finish()
	}
}

func (e Committed) apply(t *transition) {
	if !t.in(Releasing, Committing) || !t.Capturing() {
		return
	}
	t.conclude(e.Result)
	t.run(Discard)
	if t.in(Committing) {
		t.finish()
	}
}

func (e DaemonRestarted) apply(t *transition) {
	if t.in(Quiescing, Frozen, Releasing, Committing) {
		t.conclude(e.Result)
	}
	switch t.Phase {
	case Checking, Queued:
		t.Queue[0].Accepted = time.Time{}
		t.enter(Checking, Check)
	case Quiescing, Releasing:
		t.enter(Releasing, Deliver)
	case Frozen:
		t.run(Thaw) // Thawed then leads to Releasing, with the event failed
	case Committing:
		t.finish()
	case Serving, Unmanaged:
		t.run(EndWatch)
	}
}

func (e Ended) apply(t *transition) {
	if t.in(Exited) {
		return
	}
	for len(t.Queue) > 0 {
		if t.Queue[0].Result == nil {
			t.record(e.Result)
		}
		t.dequeue()
	}
	t.Awaited = nil
	t.Owed = nil
	t.enter(Exited, Discard, EndWatch)
}

func (NameRemoved) apply(t *transition) { t.Name = "" }

func (e Answered) apply(t *transition) {
	if !t.HasOrder(e.Request) && !t.Answers[e.Request].Final {
		t.answer(e.Request, e.Answer)
	}
}

func (e RequestRemoved) apply(t *transition) {
	if !t.HasOrder(e.Request) {
		delete(t.Answers, e.Request)
	}
}

func (e Pushed) apply(t *transition) { t.Snapshot = e.Snapshot }

// telling returns a copy of a release that tells the application of that event.
func telling(release *Release, event hooks.Event) *Release {
	if release == nil {
		return nil
	}
	return &Release{Action: release.Action, Timeout: release.Timeout, Event: event}
}

func (t *transition) answer(request string, answer exchange.Answer) {
	if t.Answers == nil {
		t.Answers = map[string]exchange.Answer{}
	}
	t.Answers[request] = answer
}
