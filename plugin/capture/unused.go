package capture

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// A workload whose pods all differ would be frozen and stored at each cold start, for nothing.
// So the store counts its streak: the automatic snapshots in a row that no pod has restored.
const (
	// maxUnused is how many automatic snapshots in a row may go unrestored before captures pause.
	maxUnused = 4
	// maxUnusedShared is higher, because a node does not learn that another has fetched its snapshot.
	maxUnusedShared = 12
	// secondChances is how many more are made at once, for cold starts that are like a refused one.
	secondChances = 4
)

// workloadOf is equal for the containers that were meant to share a snapshot. Each ordinal has its own, and so
// has each version of a rollout. Without a controller's hash, the image and the command stand for the template.
func workloadOf(p record.Plan, result record.Result) string {
	templateHash := p.Hint
	if strings.HasPrefix(templateHash, "spec-") {
		templateHash = "" // it is made from the pod's variables, which may be what differs
	}
	parts := result.Fingerprint
	return digestOf(
		p.Pod.Namespace, result.Facts.NamespaceUID, p.Container, p.Pod.Ordinal,
		templateHash, p.Request.Revision, p.Request.RestartedAt,
		parts[fingerprint.Image].Digest, parts[fingerprint.Command].Digest, parts[fingerprint.Settings].Digest)
}

// startDigest is equal for the cold starts of which one could restore the other's snapshot.
func (j *Job) startDigest() string {
	evidence := j.request.Result.Evidence
	found := []string{j.manifest.Key(), fmt.Sprint(evidence.ServiceLinks)}
	for _, tree := range slices.Concat(evidence.External, evidence.Scratch) {
		found = append(found, tree.Destination, tree.Start.Digest)
	}
	return digestOf(found...)
}

func digestOf(values ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", values))
	return fmt.Sprintf("%x", sum[:16])
}

// NoteUse lifts a pause of the container's workload, because a snapshot of it was restored or is asked for.
func (c *Capturer) NoteUse(p record.Plan, result record.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endStreak(c.store.Streak(workloadOf(p, result)))
}

func (c *Capturer) endStreak(streak store.Streak) {
	if streak.Snapshots > 0 {
		c.writeStreak(store.Streak{Workload: streak.Workload})
	}
}

func (c *Capturer) writeStreak(streak store.Streak) {
	if err := c.store.WriteStreak(streak); err != nil {
		slog.Warn("the count of unused snapshots is not on record", "error", err)
	}
}

// checkUsed returns nil unless the workload's snapshots keep going unused.
func (j *Job) checkUsed() error {
	workload := workloadOf(j.request.Plan, j.request.Result)
	streak := j.node.store.Streak(workload)
	if j.wouldHaveUsed(streak) {
		j.node.endStreak(streak)
		return nil
	}
	limit := maxUnused
	if j.request.Plan.Shared {
		limit = maxUnusedShared
	}
	// Replicas that become warm together all get here before the first is committed.
	unused := streak.Snapshots
	for _, other := range j.node.claims {
		if other.workload == workload {
			unused++
			streak.Last = time.Now()
		}
	}
	if unused < limit {
		return nil
	}
	if slices.Contains(streak.Refused, j.startDigest()) && unused < limit+secondChances {
		return nil // the refused pod's snapshot would have been used now
	}
	notBefore := streak.Last.Add(pause(afterUselessSnapshot, streak.Snapshots-limit))
	if time.Now().After(notBefore) {
		return nil
	}
	streak.Refused = append(streak.Refused, j.startDigest())
	j.node.writeStreak(streak)

	differs := "each pod differs from the one before"
	if j.request.Result.Miss != snapshot.Absent {
		differs = j.request.Result.Outcome.Message
	}
	return reason.Unused.Because("no pod on this node has restored the last %d snapshots of this container: %s. "+
		"If the process does not remember what differs, list it in perPodEnv or ignoreVolumes. "+
		"Captures go on at %s, or once a pod is restored or two start alike",
		unused, differs, notBefore.UTC().Format(time.RFC3339))
}

// wouldHaveUsed reports whether the container started cold although a snapshot had been made that fits it.
func (j *Job) wouldHaveUsed(streak store.Streak) bool {
	if j.request.Result.Miss == snapshot.Absent {
		return streak.Captured == j.startDigest() // it has been removed
	}
	return j.request.Result.Miss.Unusable()
}

// countUnused records an automatic snapshot, which no pod has restored yet.
func (j *Job) countUnused() error {
	streak := j.node.store.Streak(j.claim.workload)
	streak.Snapshots++
	streak.Last = time.Now()
	streak.Captured = j.startDigest()
	streak.Refused = slices.DeleteFunc(streak.Refused, func(start string) bool { return start == streak.Captured })
	return j.node.store.WriteStreak(streak)
}
