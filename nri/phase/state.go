// Package phase is the state machine of one container. It is pure: [Next] turns a state and an
// event into the next state and the effects to run, and package worker does the waiting and the I/O.
//
//	Created -> Unmanaged                  the pod does not select the container
//	Created -> Serving                    it was restored
//	Created -> Warming -> Releasing -> Serving
//	                                      it started cold, and no capture is due
//	Warming, Serving -> Checking -> Queued -> Quiescing -> Frozen -> Releasing -> Committing -> Serving
//	                                      one order
//	Frozen -> HandedOff                   the order was to keep its state, and that is in the store
//	any -> Exited
//
// An order that fails goes on to Releasing if the application waits, and from Frozen only after the thaw.
package phase

import (
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// Phase is where a container stands.
type Phase string

// The phases. Each comment is about the container.
const (
	// Created has not been seen to start yet.
	Created Phase = "Created"
	// Unmanaged is never captured.
	Unmanaged Phase = "Unmanaged"
	// Warming started cold, and its probe runs.
	Warming Phase = "Warming"
	// Checking has an order that the rules are judging. The application is not touched.
	Checking Phase = "Checking"
	// Queued waits for the node's other captures. The application is not paused yet.
	Queued Phase = "Queued"
	// Quiescing runs preCheckpoint.
	Quiescing Phase = "Quiescing"
	// Frozen is being dumped, or thawed. It cannot be cancelled.
	Frozen Phase = "Frozen"
	// Releasing runs the postCheckpoint that is owed.
	Releasing Phase = "Releasing"
	// Committing has been released, and waits for its dump to become a snapshot.
	Committing Phase = "Committing"
	// Serving is an ordinary container.
	Serving Phase = "Serving"
	// HandedOff has left its state to a successor, and never runs again.
	HandedOff Phase = "HandedOff"
	// Exited has ended.
	Exited Phase = "Exited"
)

// State is all that the daemon must remember of a container. It is on record before any effect runs.
type State struct {
	Phase Phase `json:"phase"`
	// Warm is set once the probe has passed, and in a clone.
	Warm bool `json:"warm,omitempty"`
	// WarmUp is how long the probe took to pass. A clone has its source's.
	WarmUp time.Duration `json:"warmUp,omitempty"`

	// Queue holds the orders that have no answer yet. The first is the one being carried out.
	Queue []Order `json:"queue,omitempty"`
	// Name is the value of the pod's checkpoint annotation that was last acted on.
	Name string `json:"name,omitempty"`
	// Answers are for the requests that are on the pod, by their IDs.
	Answers map[string]exchange.Answer `json:"answers,omitempty"`

	// Awaited is the postCheckpoint that a cold start expects after its probe, whether or not it is captured.
	Awaited *Release `json:"awaited,omitempty"`
	// Owed is the postCheckpoint that Releasing runs. It is set from Quiescing on.
	Owed *Release `json:"owed,omitempty"`
	// ReleaseFailure says why the last postCheckpoint did not succeed.
	ReleaseFailure string `json:"releaseFailure,omitempty"`

	// Last is the result that the pod's condition shows.
	Last Result `json:"last,omitzero"`
	// Snapshot is the last one that the container was captured in.
	Snapshot *exchange.Snapshot `json:"snapshot,omitempty"`
}

// Order asks for one capture. It comes from the pod's annotations or from a request.
type Order struct {
	// Request is the request's ID, or "" for an order of the annotations.
	Request string `json:"request,omitempty"`
	// Name and Automatic say what the snapshot is for. It may be for both.
	Name      string `json:"name,omitempty"`
	Automatic bool   `json:"automatic,omitempty"`
	// Keep marks the order that stands in for the stop signal. It is for neither of those.
	Keep bool `json:"keep,omitempty"`
	// First marks the order that follows the container's own probe. Its first clients wait for it.
	First    bool               `json:"first,omitempty"`
	Settings settings.Container `json:"settings"`
	// Release is the postCheckpoint that ends the capture.
	Release Release `json:"release"`

	// Accepted is when the order passed its checks, and zero until then.
	Accepted time.Time `json:"accepted,omitzero"`
	// Result is nil until the capture has succeeded or failed.
	Result *Result `json:"result,omitempty"`
	// Retried is set once the order has been begun again after an interruption.
	Retried bool `json:"retried,omitempty"`
}

// Release is one run of postCheckpoint.
type Release struct {
	Action  *hooks.Action `json:"action,omitempty"`
	Timeout time.Duration `json:"timeout"`
	Event   hooks.Event   `json:"event,omitempty"`
}

// Result is how an order ended, or why there was none.
type Result struct {
	Verdict Verdict `json:"verdict"`
	// Outcome is what users are told. No decision goes by it.
	Outcome reason.Outcome `json:"outcome"`
	At      time.Time      `json:"at"`
	// Obstacles are set if the rules have refused it.
	Obstacles []exchange.Obstacle `json:"obstacles,omitempty"`
	// Snapshot is set if the verdict is Succeeded.
	Snapshot *exchange.Snapshot `json:"snapshot,omitempty"`
}

// Verdict is the part of a result that decisions go by.
type Verdict string

// The verdicts.
const (
	// Succeeded has a snapshot.
	Succeeded Verdict = "succeeded"
	// Skipped was not asked for, or not needed.
	Skipped Verdict = "skipped"
	// Refused met an obstacle or an error.
	Refused Verdict = "refused"
	// Interrupted was cut off by the end of the daemon or of the container.
	Interrupted Verdict = "interrupted"
)

// New returns the state of a container that has just been created.
func New() State { return State{Phase: Created} }

// Current returns the order that is being carried out, or is next. It is zero if the queue is empty.
func (s State) Current() Order {
	if len(s.Queue) == 0 {
		return Order{}
	}
	return s.Queue[0]
}

// HasOrder reports whether a request's order is in the queue. The ID "" stands for the annotations.
func (s State) HasOrder(request string) bool {
	for _, order := range s.Queue {
		if order.Request == request && !order.Keep {
			return true
		}
	}
	return false
}

// Keeping reports whether an order to keep is in the queue.
func (s State) Keeping() bool {
	return slices.ContainsFunc(s.Queue, func(o Order) bool { return o.Keep })
}

// Capturing reports whether an order has passed its checks, and has no result yet.
func (s State) Capturing() bool {
	order := s.Current()
	return !order.Accepted.IsZero() && order.Result == nil
}

// Outcome says what became of the container's last capture. It is zero before the first.
func (s State) Outcome() reason.Outcome {
	if s.Capturing() {
		return capturing()
	}
	if s.ReleaseFailure != "" {
		return reason.PostCheckpointFailed.Because("postCheckpoint did not succeed within checkpointTimeoutSeconds, "+
			"so the application may still be waiting: %s; check that it handles postCheckpoint. Before that: %s",
			s.ReleaseFailure, s.Last.Outcome)
	}
	return s.Last.Outcome
}

func capturing() reason.Outcome { return reason.Capturing.Because("it is being captured") }
