package node_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestContainerThatIsBeingStoppedIsNotCaptured(t *testing.T) {
	bothWays(t, false, func(w *workload) bool {
		w.setup("warm = draining = False", "signal.signal(signal.SIGTERM, lambda *_: globals().update(warm=True, draining=True))")
		stopping := w.start()
		stopping.check("not draining")
		ctx, cancel := context.WithCancel(w.t.Context())
		var stop sync.WaitGroup
		defer stop.Wait()
		defer cancel()
		stop.Go(func() { _ = stopping.Stop(ctx, time.Minute) }) // it never ends by itself
		stopping.reports(observe.Capture, "Terminating").awaitTrue("draining")
		stopping.run("import threading; threading.Timer(0.1, os._exit, [0]).start()")
		stopping.awaitExit()
		return eval[bool](w.start(), "draining")
	}, warmProbe)
}
