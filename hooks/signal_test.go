package hooks

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func usr1Probe(process string) Probe { return Probe{Signal: &Signal{Name: "usr1", Process: process}} }
func usr1Action(process string) Action {
	return Action{Signal: &Signal{Name: "usr1", Process: process}}
}

func TestSignalWaitsForAHandler(t *testing.T) {
	// As PID 1 the guest would survive a signal that came too early.
	g := startGuest(t, guestSpec{}, sharing(unix.CLONE_NEWPID))
	for _, order := range []string{"nothing", "ignore"} {
		g.order(order)
		wantError(t, g.probeOnce(t.Context(), usr1Probe("")), "no handler")
		wantError(t, g.actOnce(t.Context(), usr1Action("")), "no handler")
	}
	g.order("handle")
	must(t, g.probeOnce(t.Context(), usr1Probe("")))
	g.order("nothing")
	action := usr1Action("")
	must(t, action.Run(t.Context(), g.Target, Restored))
	g.expect("signal at depth 0")
}

func TestBlockedSignal(t *testing.T) {
	start := func(t *testing.T) *guest {
		g := startGuest(t, guestSpec{BlockUSR1: true}, sharing(unix.CLONE_NEWPID))
		wantError(t, g.probeOnce(t.Context(), usr1Probe("")), "no handler")
		return g
	}
	t.Run("stays pending", func(t *testing.T) {
		g := start(t)
		must(t, g.actOnce(t.Context(), usr1Action("")))
		if pending, err := g.open().init.readMask("status", "ShdPnd"); pending != signalBit(unix.SIGUSR1) {
			t.Fatalf("pending signals are %x, %v", pending, err)
		}
	})
	t.Run("signalfd", func(t *testing.T) {
		g := start(t)
		g.order("signalfd")
		must(t, g.probeOnce(t.Context(), usr1Probe("")))
	})
	t.Run("sigwait", func(t *testing.T) {
		g := start(t)
		g.order("sigwait")
		for init := g.open().init; usr1Probe("").Signal.require(init, handled) != nil; {
			runtime.Gosched()
		}
		action := usr1Action("")
		must(t, action.Run(t.Context(), g.Target, Restored))
		g.expect("sigwait returned")
	})
}

func TestSignalBehindAWrapper(t *testing.T) {
	const server = "a-server-with-a-long-name"
	// The neighbour is older, and shares the PID namespace as another container of a pod may.
	neighbour := startGuest(t, guestSpec{Children: []string{server, "neighbour"}}, sharing(unix.CLONE_NEWPID))
	g := startGuest(t, guestSpec{Children: []string{"shell", "/opt/" + server, server}}, sharing(unix.CLONE_NEWPID))

	wantError(t, g.actOnce(t.Context(), usr1Action("")), `name the application in "process"`)
	wantError(t, g.actOnce(t.Context(), usr1Action("wrapper")), `process "wrapper" has no handler`)
	wantError(t, g.actOnce(t.Context(), usr1Action("neighbour")), `no process named "neighbour"`)
	// The kernel names each of them after /proc/self/exe, and init is the topmost.
	wantError(t, g.probeOnce(t.Context(), usr1Probe("exe")), `process "exe" has no handler`)

	must(t, g.probeOnce(t.Context(), usr1Probe(server)))
	must(t, g.actOnce(t.Context(), usr1Action(server)))
	g.expect("signal at depth 2")
	neighbour.order("nothing")
}

func TestTopmost(t *testing.T) {
	for _, tc := range []struct {
		name       string
		candidates []candidate
		want       int
	}{
		{"parent, though PIDs wrapped", []candidate{{pid: 5, parent: 900}, {pid: 900, parent: 1}}, 900},
		{"older sibling", []candidate{{pid: 5, parent: 1, startTicks: 9}, {pid: 6, parent: 1, startTicks: 8}}, 6},
		{"lower PID", []candidate{{pid: 6, parent: 1}, {pid: 5, parent: 1}}, 5},
	} {
		if got, _ := topmost(tc.candidates); got.pid != tc.want {
			t.Errorf("%s: got PID %d, want %d", tc.name, got.pid, tc.want)
		}
	}
}
