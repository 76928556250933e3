package hooks

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// guest is a running stand-in for a container.
type guest struct {
	Target
	t      *testing.T
	cmd    *exec.Cmd
	orders io.WriteCloser
	output *bufio.Scanner
}

// startGuest starts a guest in mount, network and PID namespaces of its own, unless adjusted.
func startGuest(t *testing.T, spec guestSpec, adjust ...func(*syscall.SysProcAttr)) *guest {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("making namespaces needs root")
	}
	cmd := exec.Command("/proc/self/exe")
	cmd.Args[0], cmd.Env, cmd.Stderr = "wrapper", spec.env(), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID}
	for _, fn := range adjust {
		fn(cmd.SysProcAttr)
	}
	orders, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	if err := cmd.Start(); err != nil {
		t.Skipf("this machine does not allow the namespaces: %v", err)
	}
	target := Target{PID: cmd.Process.Pid, UID: spec.UID, GID: spec.UID}
	g := &guest{Target: target, t: t, cmd: cmd, orders: orders, output: bufio.NewScanner(output)}
	t.Cleanup(g.stop)
	g.expect("ready")
	return g
}

func sharing(namespaces uintptr) func(*syscall.SysProcAttr) {
	return func(attr *syscall.SysProcAttr) { attr.Cloneflags &^= namespaces }
}

// stop ends the guest's children too: they exit when their input closes.
func (g *guest) stop() {
	_ = g.cmd.Process.Kill()
	_ = g.cmd.Wait()
}

func (g *guest) expect(line string) {
	g.t.Helper()
	if g.output.Scan(); g.output.Text() != line {
		g.t.Fatalf("the guest printed %q, want %q", g.output.Text(), line)
	}
}

func (g *guest) order(order string) {
	g.t.Helper()
	_, err := fmt.Fprintln(g.orders, order)
	must(g.t, err)
	g.expect("did " + order)
}

// path is where the test finds one of the guest's files.
func (g *guest) path(name string) string { return fmt.Sprintf("/proc/%d/root%s", g.PID, name) }

func (g *guest) open() *container {
	g.t.Helper()
	c, err := openContainer(g.Target)
	must(g.t, err)
	g.t.Cleanup(c.close)
	return c
}

func (g *guest) await(ctx context.Context, p Probe, onFailure func(error)) error {
	g.t.Helper()
	check, err := p.Check()
	must(g.t, err)
	return Readiness{Checks: []Check{check}, OnFailure: onFailure}.Wait(ctx, g.Target)
}

// probeOnce and actOnce make a single try, with no pacing.
func (g *guest) probeOnce(ctx context.Context, p Probe) error {
	g.t.Helper()
	resolved, err := p.Resolve(nil)
	must(g.t, err)
	return resolved.handler().probe(ctx, g.open())
}

func (g *guest) actOnce(ctx context.Context, a Action) error {
	g.t.Helper()
	resolved, err := a.Resolve(nil)
	must(g.t, err)
	return resolved.handler().notify(ctx, g.open(), Restored)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks that err holds text, or that there is no error if text is empty.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want %q", err, text)
	}
}
