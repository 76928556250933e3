package restore

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

func TestADrainDoesNotEndBecauseTheDaemonIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := record.Root(t.TempDir())
		for until, ends := range map[time.Time]bool{{}: false, time.Now().Add(time.Second): true} {
			if err := state.WriteDelay(record.Delay{SandboxID: "sandbox", Until: until}); err != nil {
				t.Fatal(err)
			}
			if err := awaitNoDelay(state, "sandbox"); (err == nil) != ends {
				t.Errorf("a delay until %v ends with %v", until, err)
			}
		}
	})
}
