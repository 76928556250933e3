package phase

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

// endings lists the events in which each effect can end.
var endings = map[Effect][]Event{
	Check:   {accepted, Failed{skipped}, Failed{refused}},
	Wait:    {Dequeued{}, Failed{refused}},
	Quiesce: {Quiesced{}, Failed{refused}, Failed{interrupted}},
	Dump:    {Dumped{}, Kept{succeeded}, Failed{refused}},
	Thaw:    {Thawed{}},
	Deliver: {Released{}, Released{"it did not answer"}},
	Commit:  {Committed{succeeded}, Committed{refused}},
}

var keepOrder = Order{Keep: true, Release: ownRelease}

// canEnd tells the two kinds of dump apart.
func (w *world) canEnd(event Event) bool {
	_, dumped := event.(Dumped)
	_, kept := event.(Kept)
	return !dumped && !kept || kept == w.State.Current().Keep
}

// unasked lists the events that can come at any time. Most of them mean nothing in most phases.
var unasked = []Event{
	NotSelected{}, StartedCold{}, Restored{Instead: skipped},
	Warmed{Instead: skipped, Awaited: &ownRelease},
	Warmed{Orders: []Order{firstOrder, plainRequest}, Awaited: &ownRelease},
	Warmed{Orders: []Order{ownRequest}, Instead: skipped, Awaited: &ownRelease},
	Ordered{namedOrder}, Ordered{plainRequest}, Ordered{ownRequest}, Ordered{keepOrder}, NameRemoved{},
	Answered{Request: plainRequest.Request, Answer: exchange.Answer{Outcome: refused.Outcome, Final: true}},
	RequestRemoved{plainRequest.Request},
	Ended{interrupted}, restart, DaemonRestarted{succeeded},
}

// world is a state beside what is really so, which the test keeps by the effects alone.
type world struct {
	State    State
	UnderWay []Effect
	// Stopped is set while the container is frozen.
	Stopped bool
	// Paused holds the postCheckpoint files that the application waits for.
	Paused []string
	// Holding is set while a capture has a claim, a draft or a place in the queue.
	Holding bool

	before *world
	event  Event
}

// after returns the world that an event leads to. ended is the effect that the event ends, if any.
func (w *world) after(event Event, ended Effect) *world {
	next := &world{Stopped: w.Stopped && ended != Thaw, Holding: w.Holding, before: w, event: event}
	next.UnderWay = without(w.UnderWay, ended)
	next.Paused = slices.Clone(w.Paused)
	if ended == Deliver {
		next.Paused = without(w.Paused, w.State.Owed.Action.File.Path)
	}
	state := w.State
	switch event.(type) {
	case DaemonRestarted:
		state = decode[State](encode(state))
		next.UnderWay = nil
		next.Holding = false
	case Ended:
		next.UnderWay = nil
		next.Paused = nil
		next.Stopped = false
	case Kept:
		next.Paused = nil
	case Warmed:
		if state.Phase == Warming {
			next.pause(ownRelease)
		}
	}
	var effects []Effect
	next.State, effects = Next(state, event)
	for _, effect := range effects {
		next.begin(effect)
	}
	return next
}

func (w *world) begin(effect Effect) {
	if endings[effect] != nil {
		w.UnderWay = append(w.UnderWay, effect)
	}
	switch effect {
	case Check:
		w.Holding = true
	case Discard:
		w.Holding = false
	case Quiesce:
		w.pause(w.State.Queue[0].Release)
	case Dump:
		w.Stopped = true
	}
}

func (w *world) pause(until Release) {
	w.Paused = append(without(w.Paused, until.Action.File.Path), until.Action.File.Path)
}

// broken names the rule that the last step broke, if it broke one.
func (w *world) broken() string {
	before, now := w.before.State, w.State
	idle := slices.Contains([]Phase{Created, Unmanaged, Warming, Serving, Exited}, now.Phase)
	quiescedOrFrozen := before.Phase == Quiescing || before.Phase == Frozen
	handedOff := now.Phase == HandedOff
	switch {
	case quiescedOrFrozen && !slices.Contains([]Phase{before.Phase, Frozen, Releasing, HandedOff, Exited}, now.Phase):
		return "each way out of Quiescing passes Releasing or HandedOff"
	case w.Stopped && now.Phase != Frozen && !handedOff:
		return "only Frozen and HandedOff are stopped"
	case before.Phase == HandedOff && !handedOff && now.Phase != Exited, handedOff && (!w.Stopped || len(w.UnderWay) > 0):
		return "a container that is handed off never runs again"
	case !w.answersOnce():
		return "each order gets one final answer"
	case idle && (len(w.UnderWay) > 0 || len(now.Queue) > 0 || len(w.Paused) > 0 || w.Holding):
		return "a container at rest is owed nothing, and holds nothing"
	case !idle && !handedOff && len(w.UnderWay) == 0:
		return "a container that is not at rest has an effect under way"
	case len(w.UnderWay) > 1 && !slices.Equal(w.UnderWay, []Effect{Deliver, Commit}):
		return "only the commit runs beside another effect"
	case now.Phase == Queued && now.Owed != nil:
		return "no application is paused for the queue"
	}
	return ""
}

func (w *world) answersOnce() bool {
	before, now := w.before.State, w.State
	for _, request := range []string{plainRequest.Request, ownRequest.Request} {
		earlier, answer := before.Answers[request], now.Answers[request]
		_, removed := w.event.(RequestRemoved)
		changed := earlier.Final && encode(answer) != encode(earlier) && !removed
		dropped := before.HasOrder(request) && !now.HasOrder(request) && !answer.Final
		early := now.HasOrder(request) && answer.Final
		if changed || dropped || early {
			return false
		}
	}
	return true
}

func (w *world) history() string {
	var lines []string
	for ; w.before != nil; w = w.before {
		lines = append(lines, fmt.Sprintf("%T -> %s %v", w.event, w.State.Phase, w.UnderWay))
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

// key leaves out what is only shown, since no transition reads that.
func (w *world) key() string {
	s := w.State
	key := fmt.Sprint(s.Phase, s.Warm, s.ReleaseFailure != "", s.Awaited != nil, s.Owed != nil,
		s.Answers[plainRequest.Request].Final, s.Answers[ownRequest.Request].Final, w.UnderWay, w.Stopped, w.Paused, w.Holding)
	for _, order := range s.Queue {
		key += fmt.Sprint(order.Name, order.Keep, order.Accepted.IsZero(), order.Retried, order.Result != nil, order.mayRetry(), ";")
	}
	return key
}

// The worlds are finite, so visiting each of them once covers every sequence of events, of any length.
func TestRulesHoldOverAllSequences(t *testing.T) {
	seen := map[string]bool{}
	phases := map[Phase]bool{}
	pending := []*world{{State: New()}}
	visit := func(next *world) {
		if rule := next.broken(); rule != "" {
			t.Fatalf("broken: %s\n%s", rule, next.history())
		}
		if key := next.key(); !seen[key] {
			seen[key] = true
			phases[next.State.Phase] = true
			pending = append(pending, next)
		}
	}
	for ; len(pending) > 0; pending = pending[1:] {
		w := pending[0]
		recorded := encode(w.State)
		for _, event := range unasked {
			visit(w.after(event, ""))
		}
		for _, effect := range w.UnderWay {
			for _, event := range endings[effect] {
				if w.canEnd(event) {
					visit(w.after(event, effect))
				}
			}
		}
		if encode(w.State) != recorded {
			t.Fatalf("Next changed its argument after\n%s", w.history())
		}
		checkComesToRest(t, w)
	}
	if len(phases) != 12 {
		t.Errorf("only these phases were reached: %v", phases)
	}
	t.Logf("%d worlds", len(seen))
}

// checkComesToRest ends each effect in the worst way, which must still empty the queue.
func checkComesToRest(t *testing.T, w *world) {
	t.Helper()
	for steps := 0; len(w.UnderWay) > 0; steps++ {
		if steps == 50 {
			t.Fatalf("it never comes to rest:\n%s", w.history())
		}
		effect := w.UnderWay[0]
		event := endings[effect][0]
		if effect == Quiesce || !w.canEnd(event) {
			event = Failed{interrupted}
		}
		w = w.after(event, effect)
	}
}

func without[T comparable](list []T, unwanted T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return item == unwanted })
}

func encode[T State | exchange.Answer](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func decode[T State](text string) (value T) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}
