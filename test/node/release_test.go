package node_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestOneOfManyColdReplicasIsCaptured(t *testing.T) {
	w := newWorkload(t, warmProbe, httpLifecycle).setup("warm = False")
	replicas := []*replica{w.start(), w.start(), w.start(), w.start()}
	for _, r := range replicas {
		r.run("warm = True")
	}
	var told []string
	for _, r := range replicas {
		r.awaitTrue("len(events) > 0 and events[-1] != 'checkpointing'")
		told = append(told, eval[string](r, "' '.join(events)"))
		_, err := observe.Await(t.Context(), r.ID, observe.Capture)
		assert.Must(t, err)
	}
	if slices.Sort(told); !slices.Equal(told, []string{"checkpointing captured", "skipped", "skipped", "skipped"}) {
		t.Errorf("the replicas were told %q", told)
	}
	assert.Equal(t, "snapshots", len(w.snapshots()), 1)
}

func TestPreCheckpointThatNeverSucceeds(t *testing.T) {
	w := newWorkload(t, warmProbe, httpLifecycle, "checkpointTimeoutSeconds: 1").
		setup("on_hook = lambda event: 500 if event == 'checkpointing' else 200")
	for range 2 {
		r := w.start()
		r.expect(observe.Capture, "PreCheckpointFailed", "500")
		r.awaitEvents("checkpointing", "failed")
	}
	r := w.start()
	r.expect(observe.Capture, "BackOff")
	r.awaitEvents("failed")
}

func TestNobodyWaitsAcrossADaemonRestart(t *testing.T) {
	// The log tells how far it is, because its clients are held meanwhile.
	const refusing = "; on_hook = lambda event: print(event) or (503 if event == refused else 200)"
	stops := map[string]func(testenv.Service, context.Context) error{"kill": testenv.Service.Kill, "stop": testenv.Service.Stop}
	for _, point := range []struct {
		name, setup string
		reached     func(r *replica)
		// told is the last event, or "" where it depends on how far the capture came.
		told string
	}{
		{
			"before the probe passes",
			"warm = False; refused = None",
			func(r *replica) { r.expect(observe.Start, "NoSnapshot") },
			"captured",
		},
		{"in preCheckpoint", "refused = 'checkpointing'", func(r *replica) { r.awaitLog("checkpointing") }, "failed"},
		{
			"in the freeze",
			"big = os.urandom(200 << 20); refused = None",
			func(r *replica) { findProcess(r.t, "checkpoint\x00", r.ID) },
			"",
		},
		{"in postCheckpoint", "refused = 'captured'", func(r *replica) { r.awaitLog("captured") }, "captured"},
	} {
		for how, stop := range stops {
			t.Run(how+" "+point.name, func(t *testing.T) {
				w := newWorkload(t, warmProbe, httpLifecycle).setup(point.setup + refusing)
				r := w.start()
				point.reached(r)
				t.Cleanup(func() { assert.Must(t, testenv.Rekindled.Start(context.Background())) })
				assert.Must(t, stop(testenv.Rekindled, t.Context()))
				if point.told != "" {
					r.run("warm, refused = True, None\nif events[-1:] == ['captured']: events.clear()")
				}
				assert.Must(t, testenv.Rekindled.Start(t.Context()))

				r.awaitTrue("len(events) > 0 and events[-1] != 'checkpointing'")
				if point.told != "" {
					assert.Equal(t, "last event", eval[string](r, "events[-1]"), point.told)
				}
				outcome, err := observe.Await(t.Context(), r.ID, observe.Capture)
				assert.Must(t, err)
				if outcome.Reason == "Captured" {
					assert.Equal(t, "token", w.clone().token(), r.token())
				} else {
					assert.Equal(t, "outcome", outcome.Reason, "CaptureInterrupted")
					assert.Equal(t, "snapshots", len(w.snapshots()), 0)
				}
			})
		}
	}
}

func TestRecordsGoWithTheirContainer(t *testing.T) {
	w := newWorkload(t, warmProbe).setup("big = os.urandom(8 << 20)")
	seen := w.source()
	missed := w.clone()
	seen.remove()
	stopService(t, testenv.Rekindled)
	missed.remove()
	assert.Must(t, testenv.Rekindled.Start(t.Context()))
	eventually(t, "the clean-up", func() error {
		left := output(t, "sh", "-c", "cat /proc/mounts; ls -R /run/rekindle /var/lib/rekindle/containers 2>&1; true")
		for _, id := range []string{seen.ID, missed.ID, missed.Pod.UID} {
			if strings.Contains(left, id) {
				return fmt.Errorf("%s is still there", id)
			}
		}
		return nil
	})
}
