package handoff

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// lookPeriod paces the look at what no event tells of: that a ticket is spent, or a pod has gone.
const lookPeriod = 500 * time.Millisecond

// Soon has a KeptState settled in the background.
func (k *Keeper) Soon(key cache.ObjectName) { k.settling.Add(key) }

// Settle tells the API server what has happened on this node, and removes what the node no longer needs.
// It goes by records alone, so it is all that is needed after a crash.
func (k *Keeper) Settle(ctx context.Context, key cache.ObjectName) error {
	if key == everything {
		return k.findOwn()
	}
	state, forsaken, err := func() (*v1alpha1.KeptState, []store.Snapshot, error) {
		defer k.lock(key)()
		state, err := k.read(ctx, key)
		if err != nil {
			return nil, nil, err
		}
		forsaken, err := k.tidy(key, state)
		return state, forsaken, err
	}()
	if state == nil && k.Registry != nil {
		for _, s := range forsaken {
			_ = k.Registry.Delete(ctx, s) // a sweep makes up for a failure
		}
	}
	return err
}

// read returns the KeptState, with all that this node knows written into it. It is nil if there is none.
func (k *Keeper) read(ctx context.Context, key cache.ObjectName) (*v1alpha1.KeptState, error) {
	state, err := k.Cluster.KeptState(ctx, key)
	if state == nil || state.Holder.Node != k.Name {
		return state, err
	}
	before := state.DeepCopy()
	if state.Phase == v1alpha1.Saving {
		err = k.endSaving(key, state)
	}
	if state.Phase == v1alpha1.Claimed && err == nil && k.hasTickets(state) {
		err = k.endClaim(state)
	}
	if err == nil && !equality.Semantic.DeepEqual(before, state) {
		err = k.Cluster.WriteKeptState(ctx, state)
	}
	if err != nil {
		return nil, err
	}
	if state.Phase == v1alpha1.Claimed {
		k.settling.AddAfter(key, lookPeriod)
	}
	if k.Registry != nil && lacksPush(state) && !k.pushes.Failing(key) {
		k.pushes.Add(key)
	}
	return state, nil
}

// endSaving goes by the verdict. Without one, and with no keep under way, there will be none.
func (k *Keeper) endSaving(key cache.ObjectName, state *v1alpha1.KeptState) error {
	_, underWay := k.saving.Load(key) // first, because a keep ends after its verdict
	verdict, err := k.Store.Verdict(state.Holder.PodUID)
	if errors.Is(err, fs.ErrNotExist) {
		if !underWay {
			giveUp(state, "its node did not finish saving it")
		}
		return nil
	}
	if err != nil {
		return err
	}
	// The successor may need the locks and ports that they hold.
	if err := verdict.End(); err != nil {
		return err
	}
	earlier := state.Containers
	state.Containers = nil
	for _, saved := range verdict.Containers {
		c := v1alpha1.KeptContainer{Name: saved.Name, SnapshotID: saved.SnapshotID, Bytes: saved.Bytes}
		if last := find(earlier, saved.Name); last != nil && last.Pushed {
			c.Replaces = last.SnapshotID
		} else if last != nil {
			c.Replaces = last.Replaces
		}
		state.Containers = append(state.Containers, c)
	}
	// A container that was still waiting for its state leaves that to the next pod.
	for _, c := range earlier {
		if !c.Spent && find(state.Containers, c.Name) == nil {
			state.Containers = append(state.Containers, c)
		}
	}
	state.Phase = v1alpha1.Kept
	state.Saved = metav1.NewTime(verdict.Frozen)
	return nil
}

// giveUp undoes [Keeper.Reserve].
func giveUp(state *v1alpha1.KeptState, why string) {
	state.Message = why
	state.Phase = v1alpha1.Running
	if slices.ContainsFunc(state.Containers, isUnspent) {
		state.Phase = v1alpha1.Claimed
	}
}

// endClaim goes by the tickets. What a pod has not spent when it goes is free for the next one.
func (k *Keeper) endClaim(state *v1alpha1.KeptState) error {
	tickets := k.Store.Tickets(string(state.UID))
	gone := k.Cluster.Gone(holderOf(state))
	if gone {
		if err := tickets.Withdraw(); err != nil {
			return err
		}
	}
	for i, c := range state.Containers {
		spent, err := tickets.Spent(c.SnapshotID)
		if err != nil {
			return err
		}
		state.Containers[i].Spent = c.Spent || spent
	}
	switch {
	case !slices.ContainsFunc(state.Containers, isUnspent):
		state.Phase = v1alpha1.Running
	case gone:
		state.Phase = v1alpha1.Kept
		for i, c := range state.Containers {
			state.Containers[i].Lost = c.Spent
		}
	}
	return nil
}

// tidy removes the node's records and copies that state does not need. It returns those copies.
func (k *Keeper) tidy(key cache.ObjectName, state *v1alpha1.KeptState) (forsaken []store.Snapshot, _ error) {
	if _, underWay := k.saving.Load(key); underWay {
		return nil, nil
	}
	err := errors.Join(k.endDelays(key, state), k.removeVerdicts(key))
	snapshots, listErr := k.Store.In(key.Namespace)
	for _, s := range snapshots {
		if s.KeptIn == nil || s.KeptIn.Name != key.Name {
			continue
		}
		ofState := state != nil && s.KeptIn.UID == string(state.UID)
		if !ofState || state.Phase != v1alpha1.Claimed || state.Holder.Node != k.Name {
			err = errors.Join(err, k.Store.Tickets(s.KeptIn.UID).Forget())
		}
		// A spent one stays for the checks of the pages that its process maps.
		if c := findIn(state, s.Container); ofState && c != nil && c.SnapshotID == s.ID && (!c.Spent || s.Mapped()) {
			continue
		}
		forsaken = append(forsaken, s)
		err = errors.Join(err, k.Store.Remove(s))
		k.Removed()
	}
	return forsaken, errors.Join(err, listErr)
}

// removeVerdicts comes after read, which has put any that still counts into the KeptState.
func (k *Keeper) removeVerdicts(key cache.ObjectName) error {
	verdicts, err := k.Store.Verdicts()
	for _, v := range verdicts {
		if cache.NewObjectName(v.Namespace, v.State) != key {
			continue
		}
		if endErr := v.End(); endErr != nil {
			return endErr
		}
		err = errors.Join(err, k.Store.RemoveVerdict(v.PodUID))
	}
	return err
}

func (k *Keeper) endDelays(key cache.ObjectName, state *v1alpha1.KeptState) (err error) {
	for _, d := range k.Records.Delays() {
		if cache.NewObjectName(d.Namespace, d.State) != key {
			continue
		}
		gone := k.Cluster.Gone(kube.PodRef{Namespace: d.Namespace, Name: d.Pod, UID: d.PodUID})
		if lacksPush(state) && state.Holder.PodUID == d.PodUID && !gone {
			k.settling.AddAfter(key, 4*lookPeriod)
		} else {
			err = errors.Join(err, k.Records.EndDelay(d))
		}
	}
	return err
}

func isUnspent(c v1alpha1.KeptContainer) bool { return !c.Spent }

// lacksPush reports whether some of the state is on its holder's node alone. state may be nil.
func lacksPush(state *v1alpha1.KeptState) bool {
	alone := func(c v1alpha1.KeptContainer) bool { return !c.Spent && !c.Pushed }
	return state != nil && slices.ContainsFunc(state.Containers, alone)
}

// find returns nil for a container that is not in the list.
func find(containers []v1alpha1.KeptContainer, name string) *v1alpha1.KeptContainer {
	if at := slices.IndexFunc(containers, func(c v1alpha1.KeptContainer) bool { return c.Name == name }); at >= 0 {
		return &containers[at]
	}
	return nil
}

func findIn(state *v1alpha1.KeptState, container string) *v1alpha1.KeptContainer {
	if state == nil {
		return nil
	}
	return find(state.Containers, container)
}
