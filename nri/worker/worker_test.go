package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/nri/phase"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// fakeJob stands for a capture. The step that it names panics.
type fakeJob struct {
	dir    record.Dir
	panics string
	steps  []string
}

func (j *fakeJob) take(step string) error {
	j.steps = append(j.steps, step)
	if step == j.panics {
		panic("index out of range")
	}
	return nil
}

func (j *fakeJob) Wait(context.Context) error      { return j.take("wait") }
func (j *fakeJob) Quiesce(context.Context) error   { return j.take("quiesce") }
func (j *fakeJob) Yield()                          { _ = j.take("yield") }
func (j *fakeJob) Dump() error                     { return j.take("dump") }
func (j *fakeJob) Froze() bool                     { return true }
func (j *fakeJob) Thaw() error                     { return capture.Thaw(j.dir) }
func (j *fakeJob) Commit() (store.Snapshot, error) { return store.Snapshot{}, j.take("commit") }
func (j *fakeJob) Close(bool) error                { return j.take("close") }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testWorker returns a worker on a node with no API server and no containerd.
func testWorker(t *testing.T) *Worker {
	node := &Node{Records: record.Root(t.TempDir()), Store: store.Store(t.TempDir()), Cluster: kube.New(config.Config{})}
	node.Metrics = metrics.New(node.Store, store.Quota{})
	plan := record.Plan{ContainerID: "id", Container: "main", Settings: settings.Defaults("main")}
	plan.Pod.Namespace = "shop"
	w := newWorker(NewPool(t.Context(), node), plan, time.Now())
	check(t, w.dir.WritePlan(plan))
	return w
}

// accept takes a worker to where its order has passed the checks.
func accept(w *Worker, job *fakeJob) {
	job.dir = w.dir
	w.state = phase.State{Phase: phase.Checking, Warm: true, Queue: []phase.Order{w.newOrder("golden", w.plan.Settings)}}
	w.newCapture().job = job
	w.apply(phase.Accepted{At: time.Now()})
}

// settle applies the end of each effect until none is under way, and returns the phases on the way.
func settle(w *Worker) (phases []phase.Phase) {
	for ; w.underWay > 0; w.underWay-- {
		w.apply(<-w.ended)
		phases = append(phases, w.state.Phase)
	}
	return phases
}

func TestAPanicCostsOnlyTheCapture(t *testing.T) {
	for _, step := range []string{"wait", "quiesce", "dump", "commit"} {
		w := testWorker(t)
		job := &fakeJob{panics: step}
		accept(w, job)
		phases := settle(w)

		outcome := w.readState().Outcome()
		if outcome.Reason != reason.CaptureFailed || !strings.Contains(outcome.Message, "index out of range") {
			t.Errorf("a panic in %s is on record as %+v", step, outcome)
		}
		released := slices.Contains(phases, phase.Releasing)
		if w.state.Phase != phase.Serving || released != (step != "wait") {
			t.Errorf("after a panic in %s, the phases were %v", step, phases)
		}
		if last := job.steps[len(job.steps)-2:]; !slices.Equal(last, []string{step, "close"}) {
			t.Errorf("after a panic in %s, the steps were %v", step, job.steps)
		}
	}
}

func TestNothingIsPausedOffTheRecord(t *testing.T) {
	w := testWorker(t)
	check(t, os.RemoveAll(string(w.dir)))
	job := &fakeJob{}
	accept(w, job)
	settle(w)
	if !slices.Equal(job.steps, []string{"wait", "close"}) || w.state.Last.Verdict != phase.Refused {
		t.Errorf("the steps were %v, and the result %+v", job.steps, w.state.Last)
	}
}

func TestAThawIsNeverGivenUp(t *testing.T) {
	const failures = 50
	root := t.TempDir()
	tries := filepath.Join(root, "id")
	runtime := filepath.Join(root, "runc")
	script := fmt.Sprintf("#!/bin/sh\ntest $5 = resume && echo >>%[1]s && test $(wc -l <%[1]s) -gt %d\n", tries, failures)
	check(t, os.WriteFile(runtime, []byte(script), 0o700))
	check(t, os.WriteFile(tries, nil, 0o600))
	w := testWorker(t)
	check(t, disk.Write(w.dir.FreezeRecord(), runc.Container{Runtime: runtime, Globals: []string{"--root", root}, ID: w.id}))

	var event phase.Event
	job := &fakeJob{dir: w.dir}
	synctest.Test(t, func(*testing.T) {
		w.alive = context.Background()
		event = w.thaw(&runningCapture{job: job})
	})
	made, err := os.ReadFile(tries)
	check(t, err)
	if event != (phase.Thawed{}) || len(made) != failures+1 {
		t.Errorf("got %#v after %d tries", event, len(made))
	}
	if !slices.Contains(job.steps, "yield") {
		t.Error("the node's other captures were kept waiting")
	}
	if _, err := os.Stat(w.dir.FreezeRecord()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the freeze is still on record: %v", err)
	}
}

// The progress records are as releases without versions wrote them.
func TestARecordOfAnotherReleaseLeavesNobodyPaused(t *testing.T) {
	const capturing = `"counted":true,"passed":true,"outcome":{"reason":"Capturing"},"updated":"2026-01-02T03:04:05Z"`
	for _, c := range []struct {
		file, text string
		phase      phase.Phase
		owed       hooks.Event
		shown      reason.Reason
	}{
		{"progress.json", `{"counted":true}`, phase.Warming, "", ""},
		{"progress.json", `{"counted":true,"passed":true,"outcome":{"reason":"Captured"}}`, phase.Serving, "", reason.Captured},
		{"progress.json", `{` + capturing + `,"owed":"failed"}`, phase.Serving, hooks.Failed, reason.CaptureInterrupted},
		{"progress.json", `{` + capturing + `,"owed":"captured"}`, phase.Serving, hooks.Captured, reason.CaptureInterrupted},
		{"progress.json", `{` + capturing + `}`, phase.Serving, "", reason.CaptureInterrupted},
		{
			"progress.json", `{"counted":true,"passed":true,"outcome":{"reason":"Skipped"},"owed":"skipped"}`,
			phase.Serving, hooks.Skipped, reason.Skipped,
		},
		{"state.json", `{"phase":`, phase.Serving, hooks.Failed, reason.CaptureInterrupted},
		{"state.json", `{"version":99,"phase":"Asleep"}`, phase.Serving, hooks.Failed, reason.CaptureInterrupted},
	} {
		w := testWorker(t)
		check(t, os.WriteFile(filepath.Join(string(w.dir), c.file), []byte(c.text), 0o600))
		w.state = w.readState()
		var owed hooks.Event
		if w.state.Owed != nil {
			owed = w.state.Owed.Event
		}
		w.apply(phase.DaemonRestarted{Result: w.interruptedResult()})
		phases := []phase.Phase{w.state.Phase}
		phases = append(phases, settle(w)...)
		if w.state.Phase != c.phase || owed != c.owed || slices.Contains(phases, phase.Releasing) != (c.owed != "") {
			t.Errorf("%s: it was owed %q, and went through %v", c.text, owed, phases)
		}
		if shown := w.readState().Outcome().Reason; shown != c.shown {
			t.Errorf("%s: the pod shows %q, want %q", c.text, shown, c.shown)
		}
	}
}

func TestAFrozenContainerIsNotSettled(t *testing.T) {
	w := testWorker(t)
	w.state = phase.State{Phase: phase.Frozen, Warm: true, Queue: []phase.Order{{Accepted: time.Now()}}}
	w.state, _ = phase.Next(w.state, phase.DaemonRestarted{Result: interrupted()})
	if outcome, settled := w.captureStatus(); settled {
		t.Errorf("it is settled, with %+v", outcome)
	}
}

func TestAnOrderOnRecordIsNotCarriedOutWithoutItsPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := testWorker(t)
		w.pool.Cluster = kube.New(config.Config{Kubeconfig: "there is an API server", StoreDir: string(w.pool.Store)})
		w.plan.Pod.Declared = true
		w.state = phase.State{Phase: phase.Queued, Warm: true, Queue: []phase.Order{{Automatic: true, First: true}}}
		w.apply(phase.DaemonRestarted{Result: interrupted()})
		settle(w)
		if outcome := w.state.Outcome(); outcome.Reason != reason.PodUnknown || w.state.Phase != phase.Serving {
			t.Errorf("it is %s, with %+v", w.state.Phase, outcome)
		}
	})
}
