package capture

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// claim stands for a snapshot that is being made: by its key, or by its name and container. One that
// also has a workload keeps no other out, and counts towards that workload's unused snapshots.
type claim struct{ namespace, key, name, container, workload string }

type failures struct {
	count int
	last  time.Time
}

const firstBackOff, longestBackOff = time.Minute, time.Hour

// notBefore lets one failure pass as chance. After that, a workload is frozen for nothing ever more rarely.
func (f failures) notBefore() time.Time {
	if f.count < 2 {
		return time.Time{}
	}
	return f.last.Add(min(firstBackOff<<min(f.count-2, 10), longestBackOff))
}

// claim settles what the snapshot is for, and keeps replicas from making the same one.
func (j *job) claim() (release func(result error), err error) {
	j.manifest = snapshot.Manifest{
		Name: j.Name, Pod: j.Plan.Pod.Name, PodUID: j.Plan.Pod.UID, PodIPs: j.Plan.Pod.IPs,
		Container: j.Plan.Container, ContainerID: j.Plan.ContainerID, Image: j.Plan.Image, Started: j.Started,
		Settings: j.Plan.Settings, Fingerprint: j.Result.Fingerprint, Node: j.Plan.Node,
		Request: j.RequestID, WarmUp: j.WarmUp, Lifecycle: j.Plan.Request.LifecycleName(), Hint: j.Plan.Hint,
	}
	byKey := claim{namespace: j.Plan.Pod.Namespace, key: j.manifest.Key()}
	byName := claim{namespace: j.Plan.Pod.Namespace, name: j.Name, container: j.Plan.Container}
	byWorkload := claim{key: byKey.key, workload: workloadOf(j.Plan, j.Result)}

	j.mu.Lock()
	defer j.mu.Unlock()
	var claims []claim
	if j.Automatic {
		err = j.checkNeeded(byKey)
		if err == nil {
			err = j.checkUsed(byWorkload.workload)
		}
		if err == nil {
			j.manifest.Automatic, claims = true, append(claims, byKey, byWorkload)
		}
	}
	if j.Name != "" {
		if err = j.checkNotInFlight(byName); err == nil {
			claims = append(claims, byName)
		} else {
			j.manifest.Name = ""
		}
	}
	if len(claims) == 0 {
		return nil, err
	}
	for _, c := range claims {
		j.inFlight[c] = j.Plan.Pod.Name
	}
	return func(result error) {
		j.mu.Lock()
		defer j.mu.Unlock()
		for _, c := range claims {
			delete(j.inFlight, c)
		}
		j.count(byKey, result)
		if result == nil && j.manifest.Automatic {
			j.countUnused(byWorkload.workload)
		}
	}, nil
}

func (j *job) count(key claim, result error) {
	switch {
	case result == nil:
		delete(j.failures, key)
	// A pod that is deleted meanwhile says nothing about the next one.
	case j.disturbed && !errors.Is(result, context.Canceled):
		j.failures[key] = failures{count: j.failures[key].count + 1, last: time.Now()}
	}
	maps.DeleteFunc(j.failures, func(_ claim, f failures) bool { return time.Since(f.last) > 2*longestBackOff })
}

// Underway names the pod that is being captured in the automatic snapshot which a container like this one would restore.
func (c *Capturer) Underway(p record.Plan, result record.Result) (pod string, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod, found = c.inFlight[claim{namespace: p.Pod.Namespace, key: p.Key(result)}]
	return pod, found
}

func (c *Capturer) checkNotInFlight(wanted claim) error {
	if pod, ok := c.inFlight[wanted]; ok {
		return reason.Skipped.Because("pod %s, which is alike, was captured instead", pod)
	}
	return nil
}

// checkNeeded returns nil if an automatic snapshot is due.
func (j *job) checkNeeded(byKey claim) error {
	if err := j.checkNotInFlight(byKey); err != nil {
		return err
	}
	existing, miss := j.store.Match(j.Plan.Query(j.Result))
	if miss == nil && !existing.Health.Outdated {
		return reason.Skipped.Because("snapshot %s of pod %s fits this container already", existing.ID, existing.Pod)
	}
	j.manifest.Supersedes = existing.ID
	var notBefore time.Time
	if j.manifest.Generation, notBefore = existing.Successor(); time.Now().Before(notBefore) {
		return reason.BackOff.Because("the last %d snapshots of this container could not be restored, "+
			"so there is no capture before %s; see the condition Restored for the cause",
			existing.Generation+1, notBefore.UTC().Format(time.RFC3339))
	}
	if f := j.failures[byKey]; time.Now().Before(f.notBefore()) {
		return reason.BackOff.Because("the last %d captures of this container failed, so there is none before %s; "+
			"see the events of the earlier pods for the cause",
			f.count, f.notBefore().UTC().Format(time.RFC3339))
	}
	return nil
}
