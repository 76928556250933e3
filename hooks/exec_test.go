package hooks

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
)

func runHere(ctx context.Context, argv []string) error {
	return exec.CommandContext(ctx, argv[0], argv[1:]...).Run()
}

func TestExec(t *testing.T) {
	g := startGuest(t, guestSpec{})
	action := Action{Exec: &Exec{Command: []string{"true"}}}
	wantError(t, g.actOnce(t.Context(), action), "no way to run")

	g.Exec = runHere
	must(t, action.Run(t.Context(), g.Target, Restored))
	wantError(t, g.probeOnce(t.Context(), Probe{Exec: &Exec{Command: []string{"sh", "-c", "exit 3"}}}), "exit status 3")

	noisy := errors.New(strings.Repeat("line\n", 1000))
	g.Exec = func(context.Context, []string) error { return noisy }
	err := g.actOnce(t.Context(), action)
	if !errors.Is(err, noisy) || len(err.Error()) > 512 || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %q, want it wrapped, short and on one line", err)
	}
}

func TestExecThatNeverExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := func(ctx context.Context, _ []string) error {
			<-ctx.Done()
			return errors.New("killed")
		}
		probe := Probe{Exec: &Exec{Command: []string{"tail", "-f", "/dev/null"}}}
		check, err := probe.Check()
		must(t, err)
		err = check.tryOnce(t.Context(), Pod{&container{Target: Target{Exec: hang}}})
		wantError(t, err, "did not exit in time (timeoutSeconds is 1)")
	})
}
