package idle

import (
	"context"
	"slices"
	"time"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/sleep"
)

func active(last record.Use) reason.Outcome {
	return reason.Active.Because("it last had %s, at %s", last.What, last.At.UTC().Format(time.RFC3339))
}

// attend follows a sleeper to its end. members is nil for an earlier daemon's.
func (f *follower) attend(ctx context.Context, watch *sleep.Watch, members []Member) (status sleep.Status) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { watch.Close() })
	go f.wakeIfUnwanted(ctx, members)
	var awake func(time.Duration)
	for err := error(nil); !status.Ended; {
		before := status
		status, err = watch.Next()
		if err != nil {
			status = sleep.Status{Ended: true, Since: before.Since, Lost: "its sleeper has died, and so may its processes"}
		}
		if err != nil && before.Since.IsZero() {
			status = sleep.Status{Ended: true, Refusal: "its sleeper has ended early; see the log of rekindled"}
		}
		if before.Since.IsZero() && !status.Since.IsZero() {
			awake = f.noteAsleep(status)
		}
		if awake != nil && (status.Ended || !status.Woken.At.IsZero()) {
			awake(status.Latency)
			awake = nil
			f.noteAwake(status)
		}
	}
	if ctx.Err() != nil {
		return sleep.Status{}
	}
	f.meter = meter{}
	f.looked, f.renewed = time.Now(), time.Time{}
	if !status.Since.IsZero() {
		f.woken = status
	}
	if status.Lost != "" {
		f.log.Error("a pod could not be woken", "error", status.Lost)
		f.say(reason.WakeFailed.Because("%s; kubelet starts its containers again", status.Lost))
	}
	return status
}

// noteAsleep returns what is to be called at the wake.
func (f *follower) noteAsleep(status sleep.Status) (awake func(time.Duration)) {
	f.log.Info("asleep", "freedBytes", status.Sizes.Freed, "writtenBytes", status.Sizes.Written, "eagerBytes", status.Sizes.Eager)
	f.say(reason.Idle.Because("it sleeps, and has given back %d MiB", status.Sizes.Freed>>20))
	return f.Metrics.Asleep(status.Sizes.Freed, status.Sizes.Written)
}

func (f *follower) noteAwake(status sleep.Status) {
	if !status.Woken.At.IsZero() {
		f.log.Info("awake", "cause", status.Woken.What, "latencySeconds", status.Latency.Seconds())
		f.say(active(status.Woken))
	}
}

// wakeIfUnwanted wakes a pod whose settings, status or containers no longer allow it to sleep.
func (f *follower) wakeIfUnwanted(ctx context.Context, members []Member) {
	// A new daemon learns of the containers one by one, and the switches have no event.
	const period = 5 * time.Second
	for patience := time.After(period); ; {
		changed := f.shared.changed
		if members == nil {
			changed = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-patience:
			patience = time.After(period)
		}
		now, _ := f.membersOf(f.ref)
		if members == nil {
			members = now
		}
		if cause := f.unwanted(f.ref, members, now); cause != "" && ctx.Err() == nil {
			sleep.Wake(f.Records.SleepSocket(f.ref.UID), cause)
		}
	}
}

func (p *Pods) unwanted(ref kube.PodRef, before, now []Member) (cause string) {
	if !slices.EqualFunc(before, now, func(a, b Member) bool { return a.ID == b.ID }) {
		return "a change of its containers"
	}
	if pod := p.Cluster.Pod(ref); pod != nil {
		if _, err := p.wishOf(pod, now); err != nil {
			return "a change of its settings or status"
		}
	}
	return ""
}
