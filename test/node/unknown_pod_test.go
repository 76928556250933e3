package node_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// Without an API server, nothing shows that a variable is made from the pod's name.
func TestValueFromThePodsNameCountsAsDifferent(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).env("WHO", "I am $(name)")
	w.source()
	w.start().expect(observe.Start, "SnapshotMismatch", "env WHO differs")
}

func TestMisspeltAnnotationAloneIsReported(t *testing.T) {
	t.Parallel()
	w := newWorkload(t)
	w.pod.Annotations = map[string]string{"rekindle.dev/snapshots": "auto"}
	r := w.start()
	r.expect(observe.Start, "InvalidSettings", `did you mean "rekindle.dev/snapshot"?`)
	r.check("True")
}
