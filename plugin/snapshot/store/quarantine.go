package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

const (
	// maxStrikes is the number of pods in a row whose clones must fail for a snapshot to be quarantined.
	maxStrikes = 3
	// maxTries is the number of failures in a row after which one pod no longer restores a snapshot.
	maxTries = 3
	// maxFailedPods bounds the record, which each start reads. It is above kubelet's default for a node's pods.
	maxFailedPods = 128
)

// recordFailure returns the pod's entry, which is then the last.
func recordFailure(h *snapshot.Health, podUID string, cause error) *snapshot.FailedPod {
	pod := failedPod(*h, podUID)
	pod.Failures++
	pod.Last = fmt.Sprintf("%.300s", cause.Error())
	forgetPod(h, podUID)
	h.Failed = append(h.Failed, pod)
	h.Failed = h.Failed[max(len(h.Failed)-maxFailedPods, 0):]
	return &h.Failed[len(h.Failed)-1]
}

func failedPod(h snapshot.Health, podUID string) snapshot.FailedPod {
	for _, pod := range h.Failed {
		if pod.UID == podUID {
			return pod
		}
	}
	return snapshot.FailedPod{UID: podUID}
}

func forgetPod(h *snapshot.Health, podUID string) {
	h.Failed = slices.DeleteFunc(h.Failed, func(pod snapshot.FailedPod) bool { return pod.UID == podUID })
}

// Vouch records a clone that has lived long enough, and is Ready.
func (s Snapshot) Vouch(podUID string) error {
	return s.update(func(h *snapshot.Health) {
		h.Strikes = 0
		h.Proven = true
		forgetPod(h, podUID)
		for i := range h.Failed {
			h.Failed[i].Struck = false
		}
	})
}

// Excuse records a failure that is known to be the pod's own. It does not count against the snapshot.
func (s Snapshot) Excuse(podUID string, cause error) error {
	return s.update(func(h *snapshot.Health) { recordFailure(h, podUID, cause) })
}

// Strike records a failure that may be the snapshot's. A pod counts once, however often it fails.
// Damage quarantines the snapshot at once, and a read that has failed never does.
func (s Snapshot) Strike(podUID string, cause error) error {
	if snapshot.ProblemOf(cause) == snapshot.Unreadable {
		return s.update(func(h *snapshot.Health) {
			recordFailure(h, podUID, cause)
			// If it lasts, a new automatic snapshot may take this one's place.
			h.Outdated = h.Outdated || len(h.Failed) >= maxStrikes
		})
	}
	return s.update(func(h *snapshot.Health) {
		pod := recordFailure(h, podUID, cause)
		if !pod.Struck {
			pod.Struck = true
			h.Strikes++
		}
		switch {
		case h.Quarantine != nil:
			return
		case snapshot.ProblemOf(cause) == snapshot.Damaged:
			h.Quarantine = new(snapshot.Damaged.Because("%v", cause))
		case h.Strikes >= maxStrikes:
			h.Quarantine = new(snapshot.Quarantined.Because(
				"snapshot %s is quarantined after its clones failed in %d pods in a row, the last with: %v. "+
					"If the cause lay elsewhere, run `rekindle unquarantine %[1]s` on the node", s.ID, h.Strikes, cause))
		default:
			return
		}
		h.QuarantinedAt = time.Now()
	})
}

// CheckPod returns an error for a pod that should no longer try the snapshot, though others may.
func (s Snapshot) CheckPod(podUID string) error {
	pod := failedPod(s.Health, podUID)
	if pod.Failures < maxTries {
		return nil
	}
	return snapshot.Failed.Because(
		"this pod no longer tries snapshot %s, which failed in it %d times in a row, the last with: %s. "+
			"Other pods still restore it. To try again, replace the pod, or run `rekindle unquarantine %[1]s` on the node",
		s.ID, pod.Failures, pod.Last)
}

// Unquarantine forgets the snapshot's failures, so that every pod tries it again. It refuses one that is damaged.
func (s Snapshot) Unquarantine() error {
	if s.Unreadable != nil || s.Damaged() {
		if err := s.Verify(true); err != nil {
			return err
		}
	}
	return s.update(func(h *snapshot.Health) {
		h.Strikes = 0
		h.Failed = nil
		h.Quarantine = nil
		h.QuarantinedAt = time.Time{}
	})
}
