package worker

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// stateRecord is the state as it lies on the disk.
type stateRecord struct {
	Version record.Version `json:"version"`
	phase.State
}

func writeState(dir record.Dir, state phase.State) error {
	return disk.Write(dir.StateFile(), stateRecord{State: state})
}

// readState assumes the worst of a record that cannot be read: the container has served, and waits for postCheckpoint.
func (w *Worker) readState() phase.State {
	recorded, err := disk.Read[stateRecord](w.dir.StateFile())
	if errors.Is(err, fs.ErrNotExist) {
		recorded.State, err = w.migrateProgress()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return phase.New()
	}
	if err != nil {
		LogFailure("read a container's state", err)
		owed := w.releaseOf(w.plan.Settings)
		owed.Event = hooks.Failed
		return phase.State{Phase: phase.Frozen, Warm: true, Name: w.checkpointName(), Owed: &owed, Last: interrupted()}
	}
	return recorded.State
}

// progress is the record that stood for the state before records had versions.
type progress struct {
	Counted  bool                       `json:"counted"`
	Passed   bool                       `json:"passed"`
	WarmUp   time.Duration              `json:"warmUp"`
	Request  string                     `json:"request"`
	Outcome  reason.Outcome             `json:"outcome"`
	Updated  time.Time                  `json:"updated"`
	Owed     hooks.Event                `json:"owed"`
	Release  *phase.Release             `json:"release"`
	Snapshot *exchange.Snapshot         `json:"snapshot"`
	Answers  map[string]exchange.Answer `json:"answers"`
}

// migrateProgress reads the state of a container that has run since before an upgrade.
func (w *Worker) migrateProgress() (phase.State, error) {
	old, err := disk.Read[progress](filepath.Join(string(w.dir), "progress.json"))
	if err != nil || !old.Counted {
		return phase.New(), err
	}
	state := phase.State{
		Phase: phase.Warming, Warm: old.Passed, WarmUp: old.WarmUp, Name: old.Request, Answers: old.Answers,
		Last: phase.Result{Outcome: old.Outcome, At: old.Updated}, Snapshot: old.Snapshot,
	}
	if old.Passed {
		state.Phase = phase.Serving
	}
	// A request that has no final answer is still on the pod, and so is ordered anew.
	if old.Outcome.Reason == reason.Capturing {
		state.Phase = phase.Committing
		state.Queue = []phase.Order{{Accepted: old.Updated}}
	}
	if old.Owed != "" {
		state.Phase = phase.Releasing
		state.Owed = cmp.Or(old.Release, new(w.releaseOf(w.plan.Settings)))
		state.Owed.Event = old.Owed
	}
	if old.Owed == hooks.Failed {
		state.Phase = phase.Frozen
	}
	return state, nil
}
