package nri

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"time"

	"github.com/containerd/nri/pkg/api"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/restore"
)

// gate follows one container from its creation to its removal. NRI's events only wake it: what it
// acts on comes from CRI and from the container's records.
type gate struct {
	d    *daemon
	id   string
	name string
	pod  kube.PodRef
	dir  record.Dir
	log  *slog.Logger

	woken wakeUp
	// alive ends when the container exits, and listed when it is removed. Both end with the daemon.
	alive, listed    context.Context
	stopped, removed context.CancelFunc
	// replaced ends when the pod has a newer container of this name.
	replaced context.Context
	replace  context.CancelFunc

	clients firstClients

	// The rest belongs to the gate's goroutine.
	plan     record.Plan
	result   record.Result
	progress record.Progress
	state    cri.Container
	target   hooks.Target
	report   kube.Report
	probes   map[string]*probing
}

// pollPeriod paces what no event tells of, such as a start that fails.
const pollPeriod = time.Second

func (d *daemon) openGate(p record.Plan, container *api.Container) {
	g := &gate{
		d: d, id: p.ContainerID, name: p.Container, pod: kube.PodRef{Namespace: p.Pod.Namespace, Name: p.Pod.Name, UID: p.Pod.UID},
		dir: d.state.Container(p.ContainerID), woken: newWakeUp(), plan: p, probes: map[string]*probing{},
		log: slog.With("namespace", p.Pod.Namespace, "pod", p.Pod.Name, "container", p.Container, "containerID", p.ContainerID),
	}
	g.listed, g.removed = context.WithCancel(d.ctx)
	g.alive, g.stopped = context.WithCancel(g.listed)
	g.replaced, g.replace = context.WithCancel(context.Background())
	g.report = kube.Report{Pod: g.pod, Container: g.name, ContainerID: g.id, Created: time.Now(), Restore: kube.NotStarted(), Capture: kube.NotStarted()}
	if created := container.GetCreatedAt(); created > 0 {
		g.report.Created = time.Unix(0, created)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for _, older := range d.gates {
		if older.pod == g.pod && older.name == g.name {
			older.replace()
		}
	}
	d.gates[g.id] = g
	d.work.Go(g.run)
}

func (d *daemon) withGate(containerID string, use func(*gate)) (found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	g, found := d.gates[containerID]
	if found {
		use(g)
	}
	return found
}

func (g *gate) wake() { g.woken.send() }

// recheck asks CRI whether the container has exited or been removed.
func (g *gate) recheck() {
	g.d.work.Go(func() {
		state, err := g.d.cri.Container(g.listed, g.id)
		if cri.NotFound(err) {
			g.removed()
		} else if state.Exited() {
			g.stopped()
		}
	})
}

// pause waits to be woken, or for after, which may be nil. It reports false once ctx has ended.
func (g *gate) pause(ctx context.Context, after <-chan time.Time) bool {
	select {
	case <-g.woken:
	case <-after:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (g *gate) run() {
	switch {
	case !g.awaitStart() || !g.awaitSelection() || isInit(g.plan):
	case !g.plan.Prepared():
		g.endWatch()
		g.declineRequests()
	default:
		g.readRecords()
		if g.result.Restored {
			snapshot, started := g.result.Snapshot, g.state.Started()
			g.d.work.Go(func() { g.watchYouth(snapshot, started) })
		}
		if g.state.Running() {
			g.serve()
		}
	}
	g.endWatch()
	if <-g.alive.Done(); g.listed.Err() == nil {
		logFailure("let go of a snapshot's pages", g.d.store.Checkout(g.id).Empty())
	}
	if <-g.listed.Done(); g.d.ctx.Err() != nil {
		return
	}
	g.d.discard(g.id)
	g.d.reporter.Forget(g.pod, g.id)
	g.d.mu.Lock()
	delete(g.d.gates, g.id)
	g.d.mu.Unlock()
	g.d.outlivePod(g.pod)
}

// awaitStart reports whether the container has started, or tried to.
func (g *gate) awaitStart() bool {
	// containerd says nothing if a later plugin or its own checks reject the container.
	const longestCreation = 5 * time.Minute
	g.publish()
	for opened := time.Now(); ; {
		state, err := g.d.cri.Container(g.listed, g.id)
		if state.Running() {
			state, err = g.d.cri.Inspect(g.listed, g.id)
		}
		switch {
		case cri.NotFound(err) && time.Since(opened) > longestCreation:
			g.removed()
		case err == nil && state.Exited():
			g.stopped()
			fallthrough
		case err == nil && state.Running():
			g.state = state
			return true
		}
		if !g.pause(g.listed, time.After(pollPeriod)) {
			return false
		}
	}
}

// awaitSelection reports true once it is known which containers are selected. Without an API
// server, every container that may be is taken to be.
func (g *gate) awaitSelection() bool {
	for (len(g.plan.Selected) == 0 || g.plan.Bystander()) && !g.plan.Pod.Declared && g.d.cluster.Configured() {
		if pod := g.d.cluster.Pod(g.pod); pod != nil {
			saved := make([]settings.Container, len(g.plan.Selected))
			for i, name := range g.plan.Selected {
				saved[i].Name = name
			}
			g.plan.Selected = g.plan.Request.Select(podspec.Names(pod), saved)
			if g.plan.Bystander() {
				g.plan.Settings = settings.Defaults(g.name)
			}
			addDeclared(&g.plan, pod)
		} else if !g.pause(g.listed, nil) {
			return false
		}
	}
	return true
}

// readRecords learns what the runtime and earlier daemons did.
func (g *gate) readRecords() {
	if recorded, err := g.dir.Plan(); err == nil {
		g.plan.Image, g.plan.Pod.IPs = recorded.Image, recorded.Pod.IPs
	}
	var err error
	if g.result, err = g.dir.Result(); err != nil {
		g.result.Outcome = g.explainMissingResult()
		g.result.Obstacle = &g.result.Outcome
	} else if g.plan.Refusal != nil && !g.result.Restored {
		// The API server's pod may have come after the runtime read the plan.
		g.result.Outcome, g.result.Obstacle = *g.plan.Refusal, g.plan.Refusal
	}
	g.progress, err = g.dir.Progress()
	logFailure("read a container's progress", err)
	if g.result.Restored {
		g.followRestore()
	}
	if !g.progress.Counted {
		g.progress.Counted = true
		g.save()
		g.d.metrics.Started(g.result.Outcome.Reason, g.result.Duration, g.result.Waited)
		g.log.Info("start", "reason", g.result.Outcome.Reason, "message", g.result.Outcome.Message, "snapshot", g.result.Snapshot)
	}
	g.report.Restore, g.report.RestoreAt = g.result.Outcome, time.Unix(0, max(g.state.GetStartedAt(), g.state.GetFinishedAt()))
	if !g.state.Running() {
		g.report.Capture = reason.Pending.Because("it does not run")
		if g.result.Obstacle != nil {
			g.report.Capture = *g.result.Obstacle
		}
		g.publish()
		return
	}
	g.target = g.plan.Target(g.state.PID, g.state.Spec.Process.User, g.result.Runc)
	if g.result.Runc.ID == "" {
		g.target.Exec = func(ctx context.Context, argv []string) error { return g.d.cri.Exec(ctx, g.id, argv) }
	}
}

func (g *gate) explainMissingResult() reason.Outcome {
	if g.plan.Refusal != nil {
		return *g.plan.Refusal
	}
	if !g.state.Running() {
		if _, interrupted, ok := restore.CleanUpAbandoned(g.d.state, g.plan); ok {
			return interrupted
		}
	}
	if g.state.GetStartedAt() == 0 {
		return reason.Pending.Because("it could not be started")
	}
	return reason.WrongRuntime.Because("the pod does not run on rekindle-runtime; set runtimeClassName: rekindle")
}

func (g *gate) save() { logFailure("record a container's progress", g.dir.WriteProgress(g.progress)) }

func (g *gate) publish() {
	g.report.Detail = exchange.ContainerReport{Snapshot: g.progress.Snapshot, Answers: maps.Clone(g.progress.Answers)}
	if g.result.Restored {
		g.report.Detail.Snapshot = cmp.Or(g.progress.Snapshot, g.result.Source)
		g.report.Detail.Saved = max(g.result.SourceWarmUp-g.result.Duration, 0)
	}
	if g.report.Selected = g.plan.Selected; len(g.plan.Selected) > 0 && !isInit(g.plan) {
		g.d.reporter.Set(g.report)
	}
}
