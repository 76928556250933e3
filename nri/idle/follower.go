package idle

import (
	"context"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/sleep"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// A follower is the goroutine of one pod.
type follower struct {
	*Pods
	ref    kube.PodRef
	shared *pod
	log    *slog.Logger

	// contacts is nil until the pod could sleep.
	contacts *network.ContactWatch
	renewed  time.Time

	// seen has the last activity so far, and the last that was ignored.
	seen   sleep.Look
	meter  meter
	looked time.Time
	// woken is the last wake, until a look has told whether it counts.
	woken sleep.Status
	// notBefore puts off the next try after one that failed. refusal is why that did, if it is going to last.
	notBefore time.Time
	refusal   reason.Outcome
	// tries counts those in a row that were called off.
	tries int
	// said is the pod's condition, as of saidAt.
	said   reason.Outcome
	saidAt time.Time
}

func newFollower(p *Pods, ref kube.PodRef, shared *pod) *follower {
	return &follower{Pods: p, ref: ref, shared: shared, log: slog.With("namespace", ref.Namespace, "pod", ref.Name)}
}

// run leaves a pod asleep when the daemon stops.
func (f *follower) run(ctx context.Context) {
	defer func() {
		f.contacts.Close()
		if ctx.Err() == nil {
			f.change(f.ref, func(found *pod) { found.followed = false })
		}
	}()
	f.seen.Note(time.Now(), "its start, or that of rekindled")
	if watch, err := sleep.Attach(f.Records.SleepSocket(f.ref.UID)); err == nil {
		f.attend(ctx, watch, nil)
	}
	for ctx.Err() == nil {
		members, _ := f.membersOf(f.ref)
		if len(members) == 0 {
			return
		}
		pause := network.RenewPeriod
		if pod := f.Cluster.Pod(f.ref); pod != nil {
			pause = min(pause, f.step(ctx, pod, members))
		}
		f.Reporter.SetSleep(f.ref, f.said)
		select {
		case <-time.After(pause):
		case <-f.shared.changed:
		case <-ctx.Done():
		}
	}
}

// step returns the time until the next is due.
func (f *follower) step(ctx context.Context, pod *corev1.Pod, members []Member) time.Duration {
	w, err := f.wishOf(pod, members)
	if err != nil {
		f.seen.Note(time.Now(), "its start, or a time at which it could not sleep")
		f.say(reason.Of(err, reason.CannotSleep))
		f.contacts.Close()
		f.contacts = nil
		return network.RenewPeriod
	}
	window := windowFor(w.After)
	// A pod that is due is looked at more often.
	if time.Since(f.seen.Last.At) >= w.After && f.refusal.Reason == "" {
		window = min(window, time.Second)
	}
	if time.Since(f.looked) >= window {
		err = f.consider(ctx, pod, members, w)
	}
	if err == nil && f.contacts != nil && time.Since(f.renewed) >= network.RenewPeriod*3/4 {
		f.renewed = time.Now()
		err = f.contacts.Renew()
	}
	if err != nil {
		f.contacts.Close()
		f.contacts = nil
		f.seen.Note(time.Now(), "a time at which it could not be watched")
		f.say(reason.Of(err, reason.CannotSleep))
	}
	return time.Until(f.looked.Add(window))
}

// consider looks at the pod, and returns after its sleep if it is due for one.
func (f *follower) consider(ctx context.Context, pod *corev1.Pod, members []Member, w wish) error {
	f.looked = time.Now()
	described, err := f.describe(pod, members, w)
	if err != nil {
		return err
	}
	busy, err := f.look(described, windowFor(w.After))
	if err != nil {
		return err
	}
	switch {
	case time.Since(f.seen.Last.At) < w.After:
		f.refusal = reason.Outcome{}
		f.sayActive(w.After)
	case time.Now().Before(f.notBefore):
	case busy:
		if f.refusal.Reason == "" && time.Since(f.saidAt) > w.After+time.Minute {
			f.say(reason.Active.Because("a probe, a caller that is ignored, or work for them is always under way"))
		}
	default:
		f.refusal = reason.Outcome{}
		if err := f.trySleep(ctx, pod, members, described); err != nil {
			const shortest, longest = 5 * time.Second, 5 * time.Minute
			f.refusal = reason.Of(err, reason.CannotSleep)
			f.notBefore = time.Now().Add(min(max(w.After, shortest), longest))
			f.say(f.refusal)
		}
	}
	return nil
}

func (f *follower) look(described sleep.Pod, window time.Duration) (busy bool, err error) {
	if f.contacts == nil {
		f.contacts, err = network.WatchContacts(described.Network, described.ProbedPorts(), described.Kubelet, window)
		f.renewed = time.Time{}
	}
	if err != nil {
		return false, err
	}
	look, err := described.Look(f.contacts.OnNode())
	if err != nil {
		return false, err
	}
	f.meter.read(reading{time.Now(), described.CPUTime()}, window, &look)
	// The network tells better who has called, but knows nothing of a pipe or a port-forward.
	if woken := f.woken.Woken; !f.woken.Ignored && look.Ignored.Before(f.woken.Since) && look.Last.At.Before(f.woken.Since) {
		look.Note(woken.At, "%s", woken.What)
	}
	f.woken = sleep.Status{}
	f.seen.Note(look.Last.At, "%s", look.Last.What)
	return look.Busy, nil
}

// trySleep returns why the pod is not going to sleep soon.
func (f *follower) trySleep(ctx context.Context, pod *corev1.Pod, members []Member, described sleep.Pod) error {
	const mostTries = 10
	watch, err := f.start(ctx, pod, members, described)
	if watch == nil {
		return err
	}
	status := f.attend(ctx, watch, members)
	f.tries++
	if status.Refusal == "" {
		f.tries = 0
	}
	if status.Refusal == "" || status.Passing && f.tries < mostTries {
		return nil
	}
	f.tries = 0
	return errors.New(status.Refusal)
}

// start starts a sleeper, unless the pod is needed awake. Then it returns nil.
func (f *follower) start(ctx context.Context, pod *corev1.Pod, members []Member, described sleep.Pod) (*sleep.Watch, error) {
	f.shared.deciding.Lock()
	defer f.shared.deciding.Unlock()
	if _, held := f.membersOf(f.ref); held {
		return nil, nil
	}
	if err := errors.Join(f.examine(ctx, pod, members, described), f.Records.MakePod(f.ref.UID)); err != nil {
		return nil, err
	}
	return sleep.Start(f.Runtime, f.Records.SleepSocket(f.ref.UID), sleep.Order{
		Pod: described, IdleSince: f.seen.Last.At, LongestSilence: podspec.LongestSilence(pod),
		Dir: store.Store(f.Config.StoreDir).Checkout(members[0].ID).SleepDir(), MinFreePercent: f.Config.MinFreePercent,
	})
}

func (f *follower) say(outcome reason.Outcome) {
	f.said, f.saidAt = outcome, time.Now()
	f.Reporter.SetSleep(f.ref, outcome)
}

// sayActive spares the API server a write for each request that the pod serves.
func (f *follower) sayActive(after time.Duration) {
	const longest = 5 * time.Minute
	if f.said.Reason != reason.Active || time.Since(f.saidAt) >= min(after, longest)/2 {
		f.say(active(f.seen.Last))
	}
}
