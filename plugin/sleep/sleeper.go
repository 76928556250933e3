package sleep

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/criu/memory/guard"
	"github.com/rekindle-dev/rekindle/criu/memory/pageout"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// SleeperName is what the runtime's program is called when it keeps a pod asleep.
const SleeperName = "rekindle-sleep"

var (
	errWoken = errors.New("the pod was woken")
	errInUse = errors.New("each try finds a probe or a request under way")
)

// slowestRead is the pace, in bytes a second, at which memory can be trusted to come back from a disk.
const slowestRead = 25 << 20

type sleeper struct {
	Order
	cancel  context.CancelCauseFunc
	answers answers
	status  *board

	// mu is held while a probe's connection is taken, which must be over before the pod runs.
	mu      sync.Mutex
	stopped bool
	// cause is the first for a wake.
	cause   record.Use
	ignored bool
}

// Sleeper is the program that [Start] starts. It ends once the pod is awake.
func Sleeper() error {
	const listenerFD = 3
	_ = os.WriteFile("/proc/self/comm", []byte(SleeperName), 0) // or ps would call it by its file
	ctx, cancel := context.WithCancelCause(context.Background())
	s := &sleeper{cancel: cancel, status: newBoard()}
	s.wakeAtSignals()
	inherited := os.NewFile(listenerFD, "listener")
	listener, err := net.FileListener(inherited)
	if err := errors.Join(err, inherited.Close(), json.NewDecoder(os.Stdin).Decode(&s.Order)); err != nil {
		return err
	}
	s.answers = answers{probes: s.Pod.Probes, wake: func() { s.wake("a request from kubelet") }, done: debug.FreeOSMemory}
	var callers sync.WaitGroup
	callers.Go(func() { s.serve(listener, &callers) })
	err = s.sleep(ctx)
	s.status.update(func(status *Status) {
		status.Ended = true
		switch {
		case errors.Is(err, pageout.ErrLost):
			status.Lost = err.Error()
		case !status.Since.IsZero():
		case errors.Is(err, errWoken):
			status.Refusal, status.Passing = "each try finds "+status.Woken.What, true
		default:
			status.Refusal = err.Error()
			status.Passing = errors.Is(err, blocked.ErrBusy) || errors.Is(err, pageout.ErrEnded) || errors.Is(err, errInUse)
		}
	})
	// The first watch has waited since before this program's start, and must still be accepted.
	_ = listener.(*net.UnixListener).SetDeadline(time.Now().Add(10 * time.Millisecond))
	callers.Wait()
	listener.Close()
	s.answers.open.Wait()
	return nil
}

func (s *sleeper) wakeAtSignals() {
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		<-signals
		s.wake("a signal to its sleeper")
	}()
}

func (s *sleeper) wake(cause string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakeLocked(cause, false, time.Now())
}

func (s *sleeper) wakeLocked(cause string, ignored bool, at time.Time) {
	if s.cause.At.IsZero() {
		s.cause = record.Use{What: cause, At: at}
		s.ignored = ignored
	}
	s.stopped = false
	s.cancel(errWoken)
}

// sleep always returns an error, which says why it has ended.
func (s *sleeper) sleep(ctx context.Context) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	watchdog := []string{WatchdogName}
	for _, c := range s.Pod.Containers {
		watchdog = append(watchdog, string(c.Cgroup))
		// A guard needs to trace a thread too. Its calls wait meanwhile.
		resume, err := guard.Pause(ctx, c.Records.GuardGate())
		if err != nil {
			return err
		}
		defer resume()
	}
	watched, err := newTriggers(s.Pod)
	if err != nil {
		return err
	}
	defer watched.close()
	if err := watched.add(); err != nil {
		return err
	}
	watched.forgetPast()
	return pageout.Sleep{
		PIDs: s.Pod.pids, File: filepath.Join(s.Dir, "pages"), MinFreePercent: s.MinFreePercent, Watchdog: watchdog,
		// No probe is answered while that comes back.
		MostEager: int64(s.LongestSilence.Seconds() * slowestRead),
		Stopped:   func() error { return s.confirm(watched) },
		Asleep:    s.noteAsleep,
		Waking: func() {
			s.wake("the end of one of its processes") // unless it has a cause already
			watched.close()
		},
		Resumed: s.noteResumed,
	}.Run(ctx)
}

// confirm looks again at the stopped pod. Whatever comes after this look fires a trigger, or asks on the socket.
func (s *sleeper) confirm(watched *triggers) error {
	// The kernel's times have the precision of its tick.
	const slack = 50 * time.Millisecond
	if err := watched.add(); err != nil {
		return err
	}
	look, err := s.Pod.Look(nil)
	if err != nil {
		return err
	}
	if look.Busy || look.Last.At.After(s.IdleSince.Add(slack)) {
		return errInUse
	}
	probes := &acceptor{pod: s.Pod, answer: s.answers.serve}
	probes.listeners = slices.DeleteFunc(slices.Clone(watched.all), func(t trigger) bool { return t.probed == 0 })
	if probes.table, err = s.Pod.openSockets(); err != nil {
		return err
	}
	if probes.origins, err = s.Pod.Kubelet.Origins(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = s.cause.At.IsZero()
	go func() {
		for s.handle(watched.wait(-1), probes) {
			continue
		}
	}()
	return nil
}

// handle reports whether the pod sleeps on.
func (s *sleeper) handle(fired []trigger, probes *acceptor) bool {
	at := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range fired {
		found := hasClient
		if t.probed != 0 && s.stopped {
			found = probes.serve(t.probed)
		}
		if found != answered {
			s.wakeLocked(t.what, found == hasIgnored, at)
		}
	}
	return s.stopped
}

func (s *sleeper) noteAsleep(sizes pageout.Sizes) {
	go func() { // beside the tracer, which must be free to wake the pod
		debug.SetGCPercent(25)
		debug.FreeOSMemory()
	}()
	s.status.update(func(status *Status) {
		status.Since = time.Now()
		status.Sizes = sizes
	})
}

func (s *sleeper) noteResumed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.update(func(status *Status) {
		status.Woken = s.cause
		status.Ignored = s.ignored
		status.Latency = time.Since(s.cause.At)
	})
}
