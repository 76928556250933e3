package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// claim stands for a snapshot that is being made, so that no replica makes the same one.
type claim struct {
	namespace, pod, container string
	// name is "" unless the snapshot is named. key and workload are "" unless it is automatic.
	name, key, workload string
	// bytes estimates what the freeze writes, and reserved says that the disk must keep that free.
	bytes    int64
	reserved bool
	// ended is closed once the job has.
	ended chan struct{}
}

// NeedlessError says that another container has the snapshot, or is making it.
type NeedlessError struct {
	reason.Outcome
	// rival is nil if the snapshot exists.
	rival *claim
}

func (e NeedlessError) Unwrap() error { return e.Outcome }

func capturedInstead(rival *claim) NeedlessError {
	return NeedlessError{reason.Skipped.Because("pod %s, which is alike, was captured instead", rival.pod), rival}
}

// awaitClaim waits for a rival only on behalf of a request, which needs a snapshot of its own pod.
func (j *Job) awaitClaim(ctx context.Context) error {
	ctx, cancel := j.withTimeout(ctx)
	defer cancel()
	for {
		err := j.takeClaim()
		needless, _ := errors.AsType[NeedlessError](err)
		if needless.rival == nil || !j.manifest.Owned() {
			return err
		}
		select {
		case <-needless.rival.ended:
		case <-ctx.Done():
			return fmt.Errorf("waiting for the capture of pod %s under the same name: %w", needless.rival.pod, context.Cause(ctx))
		}
	}
}

// takeClaim claims the snapshot as automatic, as named, or as both. It fails only if it gets neither.
func (j *Job) takeClaim() error {
	var refusal error
	c := j.node
	c.mu.Lock()
	defer c.mu.Unlock()
	own := &claim{namespace: j.request.Plan.Pod.Namespace, pod: j.manifest.Pod, container: j.manifest.Container}
	if j.manifest.Automatic {
		refusal = j.checkDue()
		if refusal == nil {
			refusal = j.checkUsed()
		}
		if refusal == nil {
			own.key = j.manifest.Key()
			own.workload = workloadOf(j.request.Plan, j.request.Result)
		}
	}
	if name := j.manifest.Name; name != "" {
		rival := c.findClaim(own.namespace, func(other *claim) bool { return other.name == name && other.container == own.container })
		if rival != nil {
			refusal = capturedInstead(rival)
		} else {
			own.name = name
		}
	}
	if own.key == "" && own.name == "" && !j.keeps() {
		return refusal
	}

	own.ended = make(chan struct{})
	c.claims = append(c.claims, own)
	j.claim = own
	j.undo = append(j.undo, j.dropClaim)
	j.manifest.Automatic = own.key != ""
	j.manifest.Name = own.name
	return nil
}

func (j *Job) dropClaim() error {
	j.node.mu.Lock()
	defer j.node.mu.Unlock()
	j.node.claims = slices.DeleteFunc(j.node.claims, func(other *claim) bool { return other == j.claim })
	close(j.claim.ended)
	if j.committed && j.manifest.Automatic {
		return j.countUnused()
	}
	return nil
}

func (c *Capturer) findClaim(namespace string, wanted func(*claim) bool) *claim {
	for _, other := range c.claims {
		if other.namespace == namespace && wanted(other) {
			return other
		}
	}
	return nil
}

func (c *Capturer) automaticClaim(p record.Plan, result record.Result) *claim {
	key := p.Key(result)
	return c.findClaim(p.Pod.Namespace, func(other *claim) bool { return other.key == key })
}

// Underway names the pod that is being captured in the automatic snapshot which a container like this one would restore.
func (c *Capturer) Underway(p record.Plan, result record.Result) (pod string, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if rival := c.automaticClaim(p, result); rival != nil {
		return rival.pod, true
	}
	return "", false
}

// Due reports whether a container's automatic snapshot is wanted now: no replica has made it or is making it.
func (c *Capturer) Due(p record.Plan, result record.Result) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.NewJob(Request{Plan: p, Result: result}).checkDue() == nil
}

func (j *Job) checkDue() error {
	if rival := j.node.automaticClaim(j.request.Plan, j.request.Result); rival != nil {
		return capturedInstead(rival)
	}
	existing, miss := j.node.store.Match(j.request.Plan.Query(j.request.Result))
	if miss == nil && !existing.Health.Outdated {
		fits := reason.Skipped.Because("snapshot %s of pod %s fits this container already", existing.ID, existing.Pod)
		return NeedlessError{Outcome: fits}
	}
	j.manifest.Supersedes = existing.ID
	return j.checkBackOff(existing)
}
