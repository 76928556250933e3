package keep_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

var (
	seed  = flag.Uint64("seed", 1, "seed of the order of faults")
	moves = flag.Int("moves", 8, "number of moves, each with a fault")
)

// counter writes each value of a count in its memory to a volume. A copy that ran twice would repeat some.
const counter = `
import itertools, threading, time
def count():
    with open('/data/counts', 'ab', buffering=0) as log:
        for n in itertools.count(1):
            log.write(b'%d\n' % n)
            time.sleep(0.002)
threading.Thread(target=count, daemon=True).start()`

// A move takes the pod from one node to another, or to the same.
type move struct {
	*trial
	from, to string
}

// A fault comes at one step of a move.
type fault struct {
	name   string
	step   string
	inject func(move)
}

func crash(service testenv.Service, node func(move) string) func(move) {
	return func(m move) { assert.Must(m.t, service.Crash(m.t.Context(), node(m))) }
}

// failRestore has the first node's CRIU run a script once, in place of a restore.
func failRestore(script string) func(move) {
	return func(m move) {
		if m.to != first {
			return
		}
		dir := m.t.TempDir()
		repair, err := observe.BreakCRIU(dir, script+"; touch "+dir+"/called; exit 1")
		assert.Must(m.t, err)
		m.t.Cleanup(repair)
		go func() {
			defer repair()
			_ = wait.For(m.t.Context(), observe.Patience, "CRIU", func(context.Context) error { // the move fails too
				_, err := os.Stat(dir + "/called")
				return err
			})
		}()
	}
}

func faults() (all []fault) {
	source, destination := func(m move) string { return m.from }, func(m move) string { return m.to }
	control := func(move) string { return first }
	for _, step := range []string{"deleted", "Saving", "Kept"} {
		all = append(all,
			fault{"the source's daemon dies", step, crash(testenv.Rekindled, source)},
			fault{"the registry dies", step, crash(testenv.Registry, control)})
	}
	for _, step := range []string{"created", "Claimed"} {
		all = append(all,
			fault{"the destination's daemon dies", step, crash(testenv.Rekindled, destination)},
			fault{"the registry dies", step, crash(testenv.Registry, control)})
	}
	cutOff := func(m move) {
		assert.Must(m.t, testenv.APIServer.Kill(m.t.Context()))
		assert.Must(m.t, testenv.APIServer.Start(m.t.Context()))
	}
	const killRuntime = `kill -9 $(cut -d' ' -f4 /proc/$PPID/stat)`
	return append(all,
		fault{"the controller dies", "deleted", crash(testenv.Controller, control)},
		fault{"the source's kubelet dies", "Saving", crash("kubelet", source)},
		fault{"the API server dies", "Saving", cutOff},
		fault{"the API server dies", "Claimed", cutOff},
		fault{"CRIU fails", "gone", failRestore(":")},
		fault{"the runtime is killed", "gone", failRestore(killRuntime)})
}

func TestCounterAcrossMovesWithFaults(t *testing.T) {
	tr := newTrial(t)
	data := sharedDir(t)
	tmpl := keeping(counter)
	mount(tmpl, "data", hostPath(data))
	tmpl.Spec.NodeSelector = nil
	tmpl.Spec.NodeName = first
	tmpl.Spec.TerminationGracePeriodSeconds = new(int64(90))
	pod := armed(tr.bare(tmpl))
	token := pod.Token()
	random := rand.New(rand.NewPCG(*seed, 0))
	all := faults()
	order := random.Perm(len(all))
	for i := range *moves {
		f := all[order[i%len(all)]]
		m := move{tr, tmpl.Spec.NodeName, []string{first, second}[random.IntN(2)]}
		t.Logf("move %d, from %s to %s: %s when %s", i+1, m.from, m.to, f.name, f.step)
		at := func(step string, reached func(v1alpha1.KeptState) bool) {
			if f.step != step {
				return
			}
			if reached != nil {
				tr.awaitState(step, reached)
			}
			f.inject(m)
		}
		awaitGone := tr.beginStop(pod)
		at("deleted", nil)
		at("Saving", func(s v1alpha1.KeptState) bool { return s.Phase == v1alpha1.Saving || s.Phase == v1alpha1.Kept })
		at("Kept", func(s v1alpha1.KeptState) bool { return s.Phase == v1alpha1.Kept })
		awaitGone()
		at("gone", nil)
		tmpl.Spec.NodeName = m.to
		tr.bare(tmpl)
		at("created", nil)
		at("Claimed", func(s v1alpha1.KeptState) bool { return s.Phase != v1alpha1.Kept && s.Phase != v1alpha1.Saving })
		if armed(pod).Token() != token {
			t.Fatalf("the state was lost: %+v", current(pod).Status.Conditions)
		}
	}
	tr.stop(pod)
	log, err := os.ReadFile(filepath.Join(data, "counts"))
	assert.Must(t, err)
	counts := strings.Fields(string(log))
	for i, count := range counts {
		if count != strconv.Itoa(i+1) {
			t.Fatalf("value %d is %s", i+1, count)
		}
	}
	if len(counts) < *moves {
		t.Errorf("it has counted only to %d", len(counts))
	}
}
