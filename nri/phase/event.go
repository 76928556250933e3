package phase

import (
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

// Event is something that the worker has seen, or the end of an effect.
type Event interface{ apply(*transition) }

// Events about the container.
type (
	// NotSelected says that the container started, and is not one to capture.
	NotSelected struct{}
	// StartedCold says that the container started without a snapshot.
	StartedCold struct{}
	// Restored says that the container started as a clone, and so is warm.
	Restored Warmed
	// Warmed says that the container's own probe has passed.
	Warmed struct {
		WarmUp time.Duration
		// Name is the value of the pod's checkpoint annotation.
		Name string
		// Orders are those that have waited for the probe. One of the annotations comes first.
		Orders []Order
		// Instead is shown if the annotations give no order.
		Instead Result
		// Awaited is the container's own postCheckpoint, if it waits for that.
		Awaited *Release
	}
	// Ended says that the container has exited. The result is for the orders that are left.
	Ended struct{ Result Result }
	// DaemonRestarted says that no effect is under way any more. The result is for a capture that was.
	DaemonRestarted struct{ Result Result }
)

// Events about the pod and its snapshot.
type (
	// Ordered adds an order to the queue.
	Ordered struct{ Order Order }
	// NameRemoved says that the pod's checkpoint annotation has gone, so the same name may be asked for again.
	NameRemoved struct{}
	// Answered answers a request that needs no capture, or none yet.
	Answered struct {
		Request string
		Answer  exchange.Answer
	}
	// RequestRemoved says that a request has been taken off the pod.
	RequestRemoved struct{ Request string }
	// Pushed says that the snapshot's place in the registry has changed.
	Pushed struct{ Snapshot *exchange.Snapshot }
)

// Events that end an effect.
type (
	// Accepted ends Check.
	Accepted struct{ At time.Time }
	// Dequeued ends Wait.
	Dequeued struct{}
	// Quiesced ends Quiesce.
	Quiesced struct{}
	// Dumped ends Dump.
	Dumped struct{}
	// Kept ends the Dump of an order to keep.
	Kept struct{ Result Result }
	// Failed ends any of those effects.
	Failed struct{ Result Result }
	// Thawed ends Thaw.
	Thawed struct{}
	// Released ends Deliver. Failure is "" if postCheckpoint succeeded.
	Released struct{ Failure string }
	// Committed ends Commit, well or not.
	Committed struct{ Result Result }
)

// Effect is something for the worker to do. Its arguments are in the state.
type Effect string

// Effects that take time, and end in an event.
const (
	// Check asks the rules whether the current order can be carried out.
	Check Effect = "check"
	// Wait waits for the node's other captures.
	Wait Effect = "wait"
	// Quiesce runs preCheckpoint.
	Quiesce Effect = "quiesce"
	// Dump freezes the container, and saves its memory and files.
	Dump Effect = "dump"
	// Thaw waits for CRIU to end, and then thaws the container, however many tries that takes.
	Thaw Effect = "thaw"
	// Deliver runs the postCheckpoint that is owed.
	Deliver Effect = "deliver"
	// Commit makes a snapshot of the dump.
	Commit Effect = "commit"
)

// Effects that end at once.
const (
	// CountStart puts the container's start in the log and the metrics.
	CountStart Effect = "countStart"
	// CountCapture puts the last result in the metrics.
	CountCapture Effect = "countCapture"
	// Discard frees what the current capture holds: its draft, its claim and its place in the node's queue.
	Discard Effect = "discard"
	// EndWatch stops holding and counting the pod's connections.
	EndWatch Effect = "endWatch"
)
