package nri

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// answerRequests takes each request for this container as far as it can go now.
func (g *gate) answerRequests(serve func(exchange.Request) exchange.Answer) {
	if g.d.cluster.Pod(g.pod) == nil {
		return // the answers on record may still be wanted
	}
	requests := g.requests()
	for _, asked := range requests {
		// An earlier capture may have outlasted this request.
		if !g.progress.Answers[asked.ID].Final && g.isAsked(asked.ID) && g.alive.Err() == nil {
			g.answer(asked.ID, serve(asked))
		}
	}
	g.stopProbes(func(key string, _ *probing) bool {
		asked := slices.ContainsFunc(requests, func(r exchange.Request) bool { return r.ID == key })
		return key == ownProbe || asked && !g.progress.Answers[key].Final
	})
	before := len(g.progress.Answers)
	maps.DeleteFunc(g.progress.Answers, func(id string, _ exchange.Answer) bool { return !g.isAsked(id) })
	if len(g.progress.Answers) < before {
		g.save()
		g.publish()
	}
}

func (g *gate) requests() []exchange.Request {
	pod := g.d.cluster.Pod(g.pod)
	if pod == nil {
		return nil
	}
	return slices.DeleteFunc(exchange.Requests(string(pod.UID), pod.Annotations), func(r exchange.Request) bool {
		return !slices.Contains(r.Targets(g.plan.Selected), g.name)
	})
}

// isAsked also holds for a request that others have pushed past the limit since it was taken up.
func (g *gate) isAsked(id string) bool {
	pod := g.d.cluster.Pod(g.pod)
	return pod != nil && pod.Annotations[exchange.RequestPrefix+id] != ""
}

func (g *gate) answer(id string, answer exchange.Answer) {
	if answer == g.progress.Answers[id] {
		return
	}
	if _, known := g.progress.Answers[id]; !known {
		g.log.Info("request", "id", id)
	}
	if g.progress.Answers == nil {
		g.progress.Answers = map[string]exchange.Answer{}
	}
	if g.progress.Answers[id] = answer; answer.Final {
		g.save()
	}
	g.publish()
}

func failure(outcome reason.Outcome) exchange.Answer {
	return exchange.Answer{Outcome: outcome, Final: true}
}

func withdrawn() reason.Outcome {
	return reason.CaptureInterrupted.Because("its snapshots have been ordered away; ask again")
}

// success waits for the first try to push an automatic snapshot. Nothing else would tell whoever
// asked, who may be about to give up the node.
func (g *gate) success(s store.Snapshot) exchange.Answer {
	if state := s.Sharing(g.d.config.Registry); state.State == snapshot.Pushing && !s.Owned() {
		return exchange.Answer{Outcome: state.Outcome()}
	}
	return exchange.Answer{Outcome: captured(s), Final: true, Snapshot: s.FullSummary(g.d.config.Registry)}
}

// serveRequest captures the container for a request, once that is due.
func (g *gate) serveRequest(asked exchange.Request) exchange.Answer {
	o, err := g.orderFor(asked)
	if err != nil {
		return failure(settings.Outcome(err))
	}
	if g.d.cluster.Withdrawn(asked.ID) {
		return failure(withdrawn())
	}
	if asked.Name == "" {
		return g.findForRequest(asked, o)
	}
	if snapshot, err := g.existing(asked); err == nil {
		return g.success(snapshot)
	}
	if obstacle := cmp.Or(g.d.cluster.Disabled(), g.result.Unprepared()); obstacle != nil {
		return failure(*obstacle)
	}
	if awaited := g.awaitedFor(o); awaited != "" {
		return exchange.Answer{Outcome: reason.WaitingForCheckpointReadiness.Because("%s", awaited)}
	}
	return g.captureFor(o)
}

// findForRequest answers a request without a name, and never captures for it. An automatic snapshot is
// made once, when a cold start first becomes warm. Later the container may hold a client's data or claimed work.
func (g *gate) findForRequest(asked exchange.Request, o order) exchange.Answer {
	if o.automatic && g.lifecycleChanged() {
		return failure(reason.ConfigurationChanged.Because(
			"its ClusterLifecycle has changed since its start, so it is like no new one; restart the pod, or use `rekindle bake`"))
	}
	// A claim ends after its commit, so in this order one of the two is seen.
	replica, underway := g.d.capturer.Underway(g.plan, g.result)
	snapshot, miss := g.existing(asked)
	if miss == nil {
		return g.success(snapshot)
	}
	if !o.automatic {
		return failure(reason.Of(miss, reason.NoSnapshot))
	}
	if obstacle := cmp.Or(g.d.cluster.Disabled(), g.result.Unprepared()); obstacle != nil {
		return failure(*obstacle)
	}
	if awaited := g.awaitedFor(o); awaited != "" {
		g.d.capturer.NoteUse(g.plan, g.result) // so that a bake is captured, however many went unused before
		return exchange.Answer{Outcome: reason.WaitingForCheckpointReadiness.Because("%s", awaited)}
	}
	if underway {
		time.AfterFunc(pollPeriod, g.wake)
		return exchange.Answer{Outcome: reason.Capturing.Because("pod %s, which is alike, is being captured", replica)}
	}
	return failure(g.whyNoSnapshot(miss))
}

// whyNoSnapshot prefers what stopped the container's own capture, because that is likely to stop the next one's too.
func (g *gate) whyNoSnapshot(miss error) reason.Outcome {
	switch g.progress.Outcome.Reason {
	case "", reason.Captured, reason.Skipped, reason.Restored, reason.NotRequested, reason.CaptureInterrupted:
	default:
		if !g.result.Restored {
			return g.progress.Outcome
		}
	}
	return reason.InService.Because("%v. A container that has been in service is not captured automatically, because it may hold "+
		"a client's data or claimed work. The next cold start is captured, or `rekindle bake` makes a snapshot from a fresh pod", miss)
}

func (g *gate) lifecycleChanged() bool {
	spec := g.d.cluster.Lifecycles()[g.plan.Request.LifecycleName()]
	return !g.plan.Lifecycle.Equal(fingerprint.LifecycleSpec(spec))
}

func (g *gate) captureFor(o order) exchange.Answer {
	// A capture that the daemon does not survive is tried once more, and not for ever.
	const tries = 2
	if g.progress.Serving != o.request {
		g.progress.Serving, g.progress.Tries = o.request, 0
	}
	if g.progress.Tries++; g.progress.Tries > tries {
		return failure(interrupted())
	}
	g.answer(o.request, exchange.Answer{Outcome: capturing()})
	ctx, cancel := g.whileAsked(o.request)
	defer cancel()
	outcome, snapshot := g.round(ctx, o, false)
	if outcome.Reason != reason.Skipped {
		g.wake() // to start the probes that the round has stopped
	}
	switch {
	case snapshot.ID != "" && outcome.Reason == reason.Captured:
		return g.success(snapshot)
	case g.d.ctx.Err() != nil:
		return exchange.Answer{Outcome: capturing()}
	case outcome.Reason == reason.Skipped:
		// Another capture has the claim. It ends in the snapshot that is wanted, or makes way.
		g.progress.Tries = 0
		time.AfterFunc(pollPeriod, g.wake)
		return exchange.Answer{Outcome: capturing()}
	}
	return failure(outcome)
}

// whileAsked ends with the request, so that one which is given up does not sit out a preCheckpoint.
func (g *gate) whileAsked(id string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(g.alive)
	go func() {
		defer cancel()
		_ = wait.PollUntilContextCancel(ctx, pollPeriod/5, false, func(context.Context) (bool, error) {
			return !g.isAsked(id) || g.d.cluster.Withdrawn(id), nil
		})
	}()
	return ctx, cancel
}

// orderFor lays a request's settings over the container's own.
func (g *gate) orderFor(asked exchange.Request) (order, error) {
	onlyByName := g.plan.Request.Mode == settings.ModeManual || g.plan.Insists()
	o := g.ownOrder(asked.Name, asked.Name == "" && !onlyByName)
	o.request = asked.ID
	overrides, err := asked.Overrides()
	if err == nil && asked.Name != "" {
		err = settings.CheckName(asked.Name)
	}
	at := slices.IndexFunc(overrides, func(s settings.Container) bool { return s.Name == g.name })
	if err != nil || at < 0 || asked.Name == "" {
		return o, err
	}
	o.ownProbe = overrides[at].Probe != nil
	o.settings, err = overrides[at].Over(o.settings).Resolve(g.plan.Ports)
	return o, err
}

// existing finds a snapshot that meets the request already.
func (g *gate) existing(asked exchange.Request) (store.Snapshot, error) {
	if asked.Name != "" {
		if snapshot, ok := g.d.findSnapshot(g.plan, func(s store.Snapshot) bool {
			return s.Request == asked.ID && s.PodUID == g.pod.UID && s.Container == g.name
		}); ok {
			return snapshot, nil
		}
		return store.Snapshot{}, reason.NoSnapshot.Because("it has not been captured yet")
	}
	if g.result.Fingerprint == nil {
		return store.Snapshot{}, g.result.Outcome
	}
	q := g.plan.Query(g.result)
	if source := g.plan.Request.RestoreFrom; source != nil {
		q.Owner = g.d.cluster.Owner(q.Namespace, source.Name) // the plan's is as old as the container
	}
	snapshot, err := g.d.store.Find(g.plan.Request, q)
	if err != nil {
		return snapshot, err
	}
	return snapshot, g.checkStillFits(snapshot)
}

// checkStillFits looks at the volumes again, because the container may have written to them since its create.
func (g *gate) checkStillFits(s store.Snapshot) error {
	bundle, err := g.dir.OpenBundle(g.plan, g.result.Runc, g.d.store)
	if err != nil {
		return err
	}
	use := match.Use{Automatic: g.plan.Request.RestoreFrom == nil}
	if drift := match.Drift(g.plan.Describe(g.result, bundle, use), s.Manifest); len(drift) > 0 {
		return reason.SnapshotMismatch.Because("snapshot %s would not fit a new pod: %s", s.ID, drift)
	}
	return nil
}

func (g *gate) awaitedFor(o order) string {
	if o.ownProbe {
		return g.probe(o.request, o.settings.Probe)
	}
	if g.progress.Passed {
		return ""
	}
	// The first round comes first, on the wake that the probe's passing causes.
	return cmp.Or(g.ownReadiness(), "its probe has just passed")
}

// declineRequests serves a container that was not prepared for a capture.
func (g *gate) declineRequests() {
	for ok := true; ok; ok = g.pause(g.alive, nil) {
		g.answerRequests(func(exchange.Request) exchange.Answer {
			return failure(reason.NotSelected.Because(
				"the pod does not select it; list it in %s, and create the pod again", settings.AnnotationContainers))
		})
	}
}

// refuseStranger answers for a pod that has no gate because it opted in too late.
func (d *daemon) refuseStranger(ref kube.PodRef) {
	const patience = time.Minute
	_ = wait.PollUntilContextTimeout(d.ctx, pollPeriod, patience, true, func(ctx context.Context) (done bool, _ error) {
		pod := d.cluster.Pod(ref)
		if pod == nil || pod.Status.Phase != corev1.PodRunning {
			return true, nil
		}
		if optedIn, err := d.cri.OptedIn(ctx, ref.UID); optedIn || err != nil {
			return optedIn, nil
		}
		report := exchange.PodReport{PodUID: string(pod.UID), Refused: map[string]reason.Outcome{}}
		for _, asked := range exchange.Requests(string(pod.UID), pod.Annotations) {
			report.Refused[asked.ID] = settings.NotOptedIn()
		}
		return d.reporter.Patch(ctx, pod, report, nil) == nil, nil
	})
}
