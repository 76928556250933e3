package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const httpHook = "{httpPost: {path: /hook, port: 8080}}"

func postRestoreCost(ctx context.Context, client *cri.Client) ([]result, error) {
	lifecycles := []string{"{}", "{postRestore: {file: {path: /snapshot-control/restored}}}", "{postRestore: " + httpHook + "}"}
	fleets := make([]*fleet.Fleet, len(lifecycles))
	times := make([]samples, len(lifecycles))
	for i, lifecycle := range lifecycles {
		fleets[i] = fleet.New(client, fleet.Probe+", lifecycle: "+lifecycle, observe.Puppet()...)
		source, err := fleets[i].Source(ctx)
		if err == nil {
			err = fleet.Remove(ctx, source)
		}
		if err != nil {
			return nil, err
		}
	}
	for step := range 21 * len(fleets) {
		i := step % len(fleets)
		clone, err := fleets[i].Clone(ctx)
		if err == nil {
			times[i].addTime(clone.Took)
			err = fleet.Remove(ctx, clone)
		}
		if err != nil {
			return nil, err
		}
	}
	return []result{
		{name: "Small restore with a file postRestore, against none", measured: times[1], baseline: times[0], target: 1.1},
		{name: "Small restore with an HTTP postRestore, against none", measured: times[2], baseline: times[0], target: 1.1},
	}, nil
}

// captureDelay makes the probe passable just after a try, and at other points of its period. The
// application's own clock tells when preCheckpoint arrived.
func captureDelay(ctx context.Context, client *cri.Client) ([]result, error) {
	const period = time.Second
	settings := "checkpointReadinessProbe: {httpGet: {path: /warm, port: 8080}}, " +
		fmt.Sprintf("lifecycle: {preCheckpoint: %[1]s, postCheckpoint: %[1]s, postRestore: %[1]s}", httpHook)
	const application = `
import time
warm_at, delays = None, []
def do_GET(self):
    global warm_at
    asked = time.monotonic()
    if self.path == '/warm' and warm_at is None:
        warm_at = asked + %f
    self.answer(200 if self.path != '/warm' or asked > warm_at else 503, token)
Handler.do_GET = do_GET
on_hook = lambda event: delays.append(time.monotonic() - warm_at) or 200`
	var delays, periods samples
	for _, afterTry := range []float64{0, 0, 0, 0.3, 0.6, 0.9} {
		source, err := fleet.New(client, settings, observe.Puppet(fmt.Sprintf(application, afterTry))...).Source(ctx)
		if err != nil {
			return nil, err
		}
		seconds, err := observe.Eval[float64](ctx, source.Server, "delays[0]")
		if err := errors.Join(err, fleet.Remove(ctx, source)); err != nil {
			return nil, err
		}
		delays.addTime(time.Duration(seconds * float64(time.Second)))
	}
	periods.addTime(period)
	return []result{{
		name:     "Longest wait for a capture, against the probe's period",
		measured: delays.worst(),
		baseline: periods,
		target:   1.1,
	}}, nil
}
