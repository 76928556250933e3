package capture

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// A workload is frozen for nothing ever more rarely.
var (
	afterFailedCapture   = wait.Backoff{Duration: time.Minute, Cap: time.Hour}
	afterUselessSnapshot = wait.Backoff{Duration: 10 * time.Minute, Cap: 24 * time.Hour}
)

// pause returns the length of a back-off that has doubled so many times.
func pause(backOff wait.Backoff, doublings int) time.Duration {
	backOff.Factor = 2
	backOff.Steps = doublings
	for range doublings {
		backOff.Step()
	}
	return backOff.Duration
}

// failureRecord counts the captures in a row that have failed, by namespace and key.
type failureRecord struct {
	Version  record.Version      `json:"version"`
	Failures map[string]failures `json:"failures"`
}

type failures struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// readFailures takes a missing or torn record for an empty one, which costs a few captures.
func (c *Capturer) readFailures() map[string]failures {
	recorded, _ := disk.Read[failureRecord](c.records.BackOffFile())
	if recorded.Failures == nil {
		return map[string]failures{}
	}
	maps.DeleteFunc(recorded.Failures, func(_ string, f failures) bool { return time.Since(f.Last) > 2*afterFailedCapture.Cap })
	return recorded.Failures
}

func (j *Job) failureKey() string { return j.request.Plan.Pod.Namespace + "/" + j.manifest.Key() }

// countTry records how a capture that disturbed the application has ended.
func (j *Job) countTry() error {
	j.node.mu.Lock()
	defer j.node.mu.Unlock()
	all := j.node.readFailures()
	key := j.failureKey()
	if j.committed {
		delete(all, key)
	} else {
		all[key] = failures{Count: all[key].Count + 1, Last: time.Now()}
	}
	return disk.Write(j.node.records.BackOffFile(), failureRecord{Failures: all})
}

// checkBackOff lets one failed capture, or one quarantined snapshot, pass as chance. replaced may be zero.
func (j *Job) checkBackOff(replaced store.Snapshot) error {
	generation := nextGeneration(replaced)
	j.manifest.Generation = generation
	notBefore := replaced.Health.QuarantinedAt.Add(pause(afterUselessSnapshot, generation-2))
	if generation >= 2 && time.Now().Before(notBefore) {
		return reason.BackOff.Because("the last %d snapshots of this container could not be restored, "+
			"so there is no capture before %s; see the condition Restored for the cause",
			generation, notBefore.UTC().Format(time.RFC3339))
	}
	failed := j.node.readFailures()[j.failureKey()]
	notBefore = failed.Last.Add(pause(afterFailedCapture, failed.Count-2))
	if failed.Count >= 2 && time.Now().Before(notBefore) {
		return reason.BackOff.Because("the last %d captures of this container failed, so there is none before %s; "+
			"see the events of the earlier pods for the cause",
			failed.Count, notBefore.UTC().Format(time.RFC3339))
	}
	return nil
}

// nextGeneration counts the quarantined snapshots that a new one would follow without a break.
func nextGeneration(replaced store.Snapshot) int {
	if replaced.Health.Quarantine == nil {
		return 0
	}
	if replaced.Health.Proven || replaced.Damaged() {
		return 1
	}
	return replaced.Generation + 1
}
