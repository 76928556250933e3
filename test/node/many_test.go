package node_test

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

var restoreCount = flag.Int("restores", 20, "number of restores, 20 at a time")

// metric reads one of the daemon's series.
func metric(t *testing.T, series string) (value float64) {
	t.Helper()
	response, err := http.Get("http://127.0.0.1:9464/metrics")
	assert.Must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	assert.Must(t, err)
	_, rest, _ := strings.Cut(string(metrics), "\n"+series+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		t.Fatalf("the daemon has no series %s", series)
	}
	return value
}

func TestManyRestores(t *testing.T) {
	const atOnce, settledAfter = 20, 100
	w := newWorkload(t, warmProbe, httpLifecycle).setup("import hashlib; big = bytearray(os.urandom(32 << 20))")
	source := w.source()
	const question = "token + hashlib.sha256(big).hexdigest()"
	want := eval[string](source, question)
	source.remove()

	settled := map[string]float64{}
	for done := atOnce; done <= *restoreCount; done += atOnce {
		t.Run(fmt.Sprint("up to ", done), func(t *testing.T) {
			var clones []*replica
			for range atOnce {
				clones = append(clones, w.variant(t).create())
			}
			var starts sync.WaitGroup
			for _, clone := range clones {
				starts.Go(func() { assert.Equal(t, "error of the start", clone.Start(t.Context()), nil) })
			}
			starts.Wait()
			for _, clone := range clones {
				clone.expect(observe.Start, "Restored")
				assert.Equal(t, "answer", eval[string](clone, question), want)
			}
		})
		stage.ExpectNoLeaks(t)
		slacks := map[string]float64{"process_open_fds": 1.25, "go_goroutines": 1.25, "process_resident_memory_bytes": 1.15}
		for series, slack := range slacks {
			now := metric(t, series)
			if done == settledAfter {
				settled[series] = now
			} else if done > settledAfter && now > settled[series]*slack {
				t.Errorf("%s grew from %.0f after %d restores to %.0f after %d", series, settled[series], settledAfter, now, done)
			}
			if done%settledAfter == 0 {
				t.Logf("after %d restores: %s %.0f", done, series, now)
			}
		}
	}
}
