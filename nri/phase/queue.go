package phase

import (
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

// enqueue takes each request once, and one order of the annotations at a time.
func (t *transition) enqueue(order Order) {
	if order.Keep {
		if !t.Keeping() {
			t.Queue = append(t.Queue, order)
		}
		return
	}
	if t.HasOrder(order.Request) || t.Answers[order.Request].Final {
		return
	}
	t.Queue = append(t.Queue, order)
	if order.Request == "" {
		t.Name = order.Name
	} else {
		t.answer(order.Request, exchange.Answer{Outcome: capturing()})
	}
}

// takeNext goes on once no order is under way. The queue comes before the awaited postCheckpoint,
// so that a request which has waited for the probe gets the application before it begins to work.
func (t *transition) takeNext() {
	switch {
	case len(t.Queue) > 0:
		t.enter(Checking, Check)
	case t.Awaited != nil:
		t.Owed = t.Awaited
		t.Awaited = nil
		t.enter(Releasing, Deliver)
	case t.Warm:
		t.enter(Serving, EndWatch)
	default:
		t.enter(Warming)
	}
}

// conclude gives the order under way its result, unless it has one.
func (t *transition) conclude(result Result) {
	if t.in(Checking) || t.Capturing() {
		t.record(result)
	}
}

func (t *transition) record(result Result) {
	order := &t.Queue[0]
	order.Result = &result
	if order.Accepted.IsZero() {
		if order.Request != "" {
			return // the container was not touched, so only the request hears of it
		}
		t.ReleaseFailure = ""
	}
	if order.First && result.Verdict != Skipped {
		t.Awaited = telling(t.Awaited, hooks.Failed)
	}
	t.Last = result
	if result.Snapshot != nil {
		summary := *result.Snapshot
		summary.Settings = nil // only an answer has them
		t.Snapshot = &summary
	}
	t.run(CountCapture)
}

// finish ends the order that has a result, if there is one, and goes on to what is next.
func (t *transition) finish() {
	order := t.Current()
	if order.mayRetry() {
		order.Retried = true
		order.Accepted = time.Time{}
		order.Result = nil
		t.Queue[0] = order
	} else if order.Result != nil {
		t.dequeue()
	}
	t.takeNext()
}

// mayRetry allows an interrupted request one more try, and no more, because the capture may be what ends the daemon.
func (o Order) mayRetry() bool {
	return o.Request != "" && !o.Retried && o.Result != nil && o.Result.Verdict == Interrupted
}

// dequeue removes the current order, and gives its request the final answer.
func (t *transition) dequeue() {
	order := t.Queue[0]
	t.Queue = t.Queue[1:]
	if order.Request == "" {
		return
	}
	answer := exchange.Answer{Outcome: order.Result.Outcome, Final: true, Snapshot: order.Result.Snapshot}
	if t.ReleaseFailure != "" && !order.Accepted.IsZero() {
		answer = exchange.Answer{Outcome: t.Outcome(), Final: true}
	}
	t.answer(order.Request, answer)
}
