package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestNobodyIsPausedWhileQueued(t *testing.T) {
	proceed := filepath.Join(t.TempDir(), "proceed")
	repair := breakCRIU(t, fmt.Sprintf("until [ -e %s ]; do sleep 0.05; done; exit 1", proceed))
	letGo := func() { assert.Must(t, os.WriteFile(proceed, nil, 0o600)) }
	defer letGo()
	ahead := newWorkload(t, warmProbe, httpLifecycle).start()
	findProcess(t, "checkpoint\x00", ahead.ID)

	behind := newWorkload(t, warmProbe, httpLifecycle).setup("on_hook = lambda event: print('told', event) or 200").start()
	_, err := observe.Await(t.Context(), behind.ID, observe.Queued)
	assert.Must(t, err)
	// A container that starts later and needs no capture is served meanwhile, so the daemon has had its chance.
	newWorkload(t, warmProbe, "memory: neither").start().expect(observe.Capture, "InvalidSettings")
	assert.Equal(t, "told anything while queued", strings.Contains(behind.awaitLog(""), "told"), false)

	repair()
	letGo()
	behind.expect(observe.Capture, "Captured")
	behind.awaitEvents("checkpointing", "captured")
}

func TestSlowPreCheckpointHoldsUpNoOtherCapture(t *testing.T) {
	t.Parallel()
	const blocking = "{exec: {command: [ls, /snapshot-control/go]}}"
	slow := newWorkload(t, warmProbe, strings.Replace(httpLifecycle, hook, blocking, 1)).start()
	_, err := observe.Await(t.Context(), slow.ID, observe.Capturing)
	assert.Must(t, err)
	newWorkload(t, warmProbe).source()

	concluded, err := observe.Logged(slow.ID, observe.Capture)
	assert.Must(t, err)
	assert.Equal(t, "results of the slow capture so far", len(concluded), 0)
	assert.Must(t, os.WriteFile(filepath.Join("/run/rekindle/containers", slow.ID, "control/go"), nil, 0o644))
	slow.expect(observe.Capture, "Captured")
}
