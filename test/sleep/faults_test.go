package sleep_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

var (
	requests = flag.Int("requests", 200, "number of requests that race with falling asleep")
	faults   = flag.Bool("faults", false, "kill the daemon and containerd again and again meanwhile")
)

func metric(t *testing.T, series string) float64 {
	value, err := observe.Metric(t.Context(), series)
	assert.Must(t, err)
	return value
}

func TestItWakesWithoutTheDaemon(t *testing.T) {
	t.Cleanup(func() { assert.Must(t, testenv.Rekindled.Start(context.Background())) })
	tr := newTrial(t, noteStop)
	dir := tr.shareDir()
	asked, executed, kept, switchedOff := tr.Run(tr.template), tr.Run(tr.template), tr.Run(tr.template), tr.Run(tr.template)
	withPreStop(tr)
	stopped := tr.Run(tr.template)
	tokens := map[*kube.Pod]string{}
	for _, p := range []*kube.Pod{asked, executed, kept, switchedOff, stopped} {
		tokens[p] = p.Token()
	}
	assert.Must(t, observe.AwaitAsleep(t.Context(), 5))

	assert.Must(t, testenv.Rekindled.Kill(t.Context()))
	assert.Must(t, testenv.Containerd.Restart(t.Context()))
	probeRounds(t, kept, 2)
	assert.Equal(t, "token", asked.Token(), tokens[asked])
	assert.Equal(t, "a command's output", tr.Kubectl("exec", executed.Name, "--", "echo", "up"), "up\n")
	stopNotes(t, stopped, dir, fmt.Sprintf("preStop %s\nsignal %[1]s\n", tokens[stopped]))

	assert.Must(t, testenv.Rekindled.Start(t.Context()))
	assert.Must(t, observe.AwaitAsleep(t.Context(), 4))
	if freed := metric(t, "rekindle_asleep_freed_bytes"); freed < 20<<20 {
		t.Errorf("the next daemon counts %v bytes as freed", freed)
	}
	assert.Equal(t, "the cause", cycle(t, kept, func() { kept.Token() }).Cause, "a connection to port 8080")
	if metric(t, "rekindle_wake_duration_seconds_count") != 1 || metric(t, "rekindle_asleep_seconds_total") == 0 {
		t.Error("the wake or the time asleep was not counted")
	}

	// An uninstall does that, while pods run on the handler.
	stage.Reconfigure(t, "disabled = true")
	awake(switchedOff, "Disabled")
	assert.Equal(t, "its tracer", tracerOf(t, switchedOff), 0)
	assert.Equal(t, "token", switchedOff.Token(), tokens[switchedOff])
}

func TestAFullDiskKeepsItAwakeAndDoesNotKeepItAsleep(t *testing.T) {
	tr := newTrial(t)
	p := tr.run()
	token := p.Token()
	p.Asleep()
	stage.Reconfigure(t, "min_free_percent = 99")
	assert.Equal(t, "token", p.Token(), token)
	awake(p, "CannotSleep", "too little room")
	assert.Equal(t, "token", p.Token(), token)
}

// tracerOf returns zero for a pod that is awake.
func tracerOf(t *testing.T, p *kube.Pod) int {
	pid, err := observe.InitOf(filepath.Base(current(p).Status.ContainerStatuses[0].ContainerID))
	assert.Must(t, err)
	main, err := task.Of(pid)
	assert.Must(t, err)
	return main.Number("TracerPid")
}

func TestASleeperThatIsSignalledWakesItAndOneThatIsKilledEndsIt(t *testing.T) {
	t.Parallel()
	p := newTrial(t).run()
	token := p.Token()
	signalSleeper := func(signal syscall.Signal) {
		tracer := tracerOf(t, p)
		name, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", tracer))
		if err != nil || !strings.HasPrefix(string(name), "rekindle-sleep") {
			t.Fatalf("its tracer is %q, %v", name, err)
		}
		assert.Must(t, syscall.Kill(tracer, signal))
	}
	cycle(t, p, func() { signalSleeper(syscall.SIGTERM) })
	assert.Equal(t, "token", p.Token(), token)
	awake(p, "Active").Asleep()
	signalSleeper(syscall.SIGKILL)
	p.AwaitRestart(1)
	says(t, p.Kubectl("get", "events"), "WakeFailed")
	cycle(t, p, func() { p.Token() })
}

// The client is ignored, so each pod falls asleep again at once. The pauses are the test's input: they spread over all of that.
func TestNoRequestFailsThatRacesWithFallingAsleep(t *testing.T) {
	t.Parallel()
	const pods, longestPause = 8, 400 * time.Millisecond
	tr := newTrial(t, "Handler.do_GET = lambda self: self.answer(200, self.path != '/' and next(counter))",
		"counter = iter(range(1 << 30))")
	tr.template.Annotations = map[string]string{afterKey: "1s", ignoreKey: "http"}
	for range pods {
		tr.Run(tr.template)
	}
	all := tr.NewPods(pods)
	var clients errgroup.Group
	for i, p := range all {
		url := "http://" + string(p.Asleep().Server(8080)) + "/next"
		random := rand.New(rand.NewPCG(uint64(i), 0))
		clients.Go(func() error {
			for n := range *requests / pods {
				time.Sleep(time.Duration(random.Int64N(int64(longestPause))))
				if got, err := get(url, http.Header{}); err != nil || got != fmt.Sprint(n) {
					return fmt.Errorf("request %d to %s: got %q, %w", n, p.Name, got, err)
				}
			}
			return nil
		})
	}
	done := make(chan error, 1)
	go func() { done <- clients.Wait() }()
	for round := 0; *faults && len(done) == 0; round++ {
		probeRounds(t, all[0], 15)
		service := []testenv.Service{testenv.Rekindled, testenv.Containerd}[round%2]
		assert.Must(t, errors.Join(service.Kill(t.Context()), service.Start(t.Context())))
	}
	assert.Must(t, <-done)
	var wakes int
	for _, p := range all {
		neverRestarted(t, p)
		wakes += len(entries(t, p)) / 2
	}
	t.Logf("%d requests had %d wakes", *requests, wakes)
	if wakes < pods {
		t.Error("the pods have hardly slept")
	}
}
