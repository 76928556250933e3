package restore

import (
	"errors"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// tryResume restores the state that the pod's predecessor has left. unprepared is the error of [prepare].
// It returns why there is no such state, if there is none. After any error but [lost], the container must not start.
func tryResume(c *container, unprepared error) (cold *reason.Outcome, _ error) {
	offer, err := askForState(c, "")
	if err != nil || offer.Cold != nil {
		return offer.Cold, err
	}
	c.result.Snapshot = offer.Snapshot
	c.resumed = offer.Resumed
	snap, err := checkKept(*c, unprepared)
	if err != nil {
		return nil, cannotResume(*c, err)
	}
	// The claim comes last, so that the state does not depend on a node that cannot use it.
	if offer, err = askForState(c, snap.ID); err != nil || offer.Cold != nil {
		return offer.Cold, err
	}
	err = attempt(*c, snap)
	if spent, _ := c.store.Tickets(snap.KeptIn.UID).Spent(snap.ID); !spent && !c.state.Begun(c.plan) {
		return nil, cannotResume(*c, err)
	}
	if err != nil {
		return nil, lost{err, snap.Pod}
	}
	return nil, nil
}

// checkUnplanned keeps a container that the daemon has not seen from starting past any state that waits for it.
// The installer has containerd pass the pod's annotations for that on.
func checkUnplanned(c runc.Container) error {
	spec, err := c.Spec()
	if err != nil || spec.Annotations["io.kubernetes.cri.container-type"] != "container" || !settings.KeepsState(spec.Annotations) {
		return nil // runc reports a spec that cannot be read
	}
	return errors.New("rekindle: the pod keeps its state, so it waits until rekindled is back")
}

// lost is a failure after the state has run, which therefore cannot be restored again.
type lost struct {
	error
	pod string
}

func (l lost) Unwrap() error { return l.error }

func (l lost) outcome() reason.Outcome {
	return reason.StateLost.Because("the state of pod %s was restored, and then failed: %v. It runs only once, "+
		"so this start is cold", l.pod, l.error)
}

func askForState(c *container, claim string) (record.Offer, error) {
	// A quarter is left for the restore.
	until := c.began.Add(c.plan.Settings.RestoreTimeout() * 3 / 4)
	request := record.OfferRequest{ContainerID: c.plan.ContainerID, Until: until, Claim: claim}
	offer, err := ask[record.Offer](c.state, record.OfferPath, request, func() bool { return false })
	switch {
	case err != nil:
		return offer, reason.AwaitingState.Because("only rekindled can tell whether there is state for it, "+
			"and that does not answer (%v); check that it runs", err)
	case offer.Waits != nil:
		return offer, *offer.Waits
	case offer.Cold != nil:
		c.state.MarkBegun(c.plan)
	}
	return offer, nil
}

func checkKept(c container, unprepared error) (store.Snapshot, error) {
	if unprepared != nil {
		return store.Snapshot{}, unprepared
	}
	// A restore that was cut off has run nothing, or the state would be spent.
	if _, _, found := CleanUpAbandoned(c.state, c.plan); found {
		if err := c.state.ForgetAttempt(c.plan); err != nil {
			return store.Snapshot{}, err
		}
	}
	snap, found := c.store.Lookup(c.plan.Pod.Namespace, c.result.Snapshot)
	if snap.Unreadable != nil {
		return snap, *snap.Unreadable
	}
	if !found || !snap.Is(snapshot.Kept) {
		return snap, errors.New("it has just been removed from the node")
	}
	successor := c.describe(match.Use{Kept: true})
	successor.Node = c.plan.Node
	evidence := match.Record(successor)
	if obstacle := match.Judge(successor, evidence).Outcome(); obstacle != nil {
		return snap, *obstacle
	}
	if differences := match.Compare(successor, evidence, snap.Manifest); len(differences) > 0 {
		return snap, snapshot.Differs.Because("since pod %s was stopped at %s, %s", snap.Pod, snap.Created.UTC().Format(time.RFC3339),
			differences)
	}
	return snap, nil
}

func cannotResume(c container, cause error) error {
	return reason.AwaitingState.Because("its kept state cannot be restored here: %.600v. Put that right, "+
		"or give the state up with `kubectl rekindle discard -n %s pod/%s`", cause, c.plan.Pod.Namespace, c.plan.Pod.Name)
}

// spend is the point after which kept state is never restored again. It does nothing for another kind of snapshot.
func spend(c container, snap store.Snapshot) error {
	if !snap.Is(snapshot.Kept) {
		return nil
	}
	if err := c.store.Tickets(snap.KeptIn.UID).Spend(snap.ID, c.plan.ContainerID); err != nil {
		return declined{err}
	}
	c.state.MarkBegun(c.plan)
	return nil
}

// inUse reports whether another container of the pod may have written to a path since the freeze.
func (c container) inUse(path string) bool {
	m, _, inMount := c.Mounts.Locate(path)
	some, _ := c.describe(match.Use{Kept: true}).InUse(m)
	return inMount && some
}
