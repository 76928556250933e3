package node_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// bothWays runs a scenario on plain runc and with Rekindle. A client must see the same, which is want.
func bothWays[T comparable](t *testing.T, want T, scenario func(w *workload) T, settings ...string) {
	t.Parallel()
	t.Run("cold", func(t *testing.T) {
		w := newWorkload(t)
		w.pod.RuntimeHandler = ""
		clear(w.pod.Annotations)
		assert.Equal(t, "what the client sees", scenario(w), want)
	})
	t.Run("with Rekindle", func(t *testing.T) {
		assert.Equal(t, "what the client sees", scenario(newWorkload(t, settings...)), want)
	})
}

// settled waits until the replica's capture is over or refused, if Rekindle runs it.
func (r *replica) settled() *replica {
	r.t.Helper()
	if r.Pod.RuntimeHandler != "" {
		_, err := observe.Await(r.t.Context(), r.ID, observe.Capture)
		assert.Must(r.t, err)
	}
	return r
}

// reports is expect for a replica that may be on plain runc.
func (r *replica) reports(step observe.Step, reason string, fragments ...string) *replica {
	r.t.Helper()
	if r.Pod.RuntimeHandler != "" {
		r.expect(step, reason, fragments...)
	}
	return r.settled()
}
