package handoff

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

// push puts the state into the registry, and writes into the KeptState how that has ended.
func (k *Keeper) push(ctx context.Context, key cache.ObjectName) error {
	state, err := k.Cluster.KeptState(ctx, key)
	if !lacksPush(state) || state.Holder.Node != k.Name {
		return err
	}
	for _, c := range state.Containers {
		if c.Spent || c.Pushed {
			continue
		}
		pushErr := fmt.Errorf("node %s no longer has snapshot %s", k.Name, c.SnapshotID)
		if snap, found := k.Store.Lookup(key.Namespace, c.SnapshotID); found {
			pushErr = k.Registry.PushKept(ctx, snap, c.Replaces)
		}
		err = errors.Join(err, pushErr, k.notePush(ctx, key, c, pushErr))
	}
	return err
}

func (k *Keeper) notePush(ctx context.Context, key cache.ObjectName, pushed v1alpha1.KeptContainer, failure error) error {
	defer k.lock(key)()
	state, err := k.Cluster.KeptState(ctx, key)
	c := findIn(state, pushed.Name)
	switch {
	case c == nil || c.SnapshotID != pushed.SnapshotID || state.Holder.Node != k.Name:
		return err
	case failure == nil:
		c.Pushed, c.Replaces = true, ""
		state.Message = ""
		defer k.Soon(key)
	case state.Message != "" || c.Spent:
		return nil // the first failure stands for the others
	default:
		state.Message = fmt.Sprintf("the push has failed, and is tried again: %.600v", failure)
	}
	return k.Cluster.WriteKeptState(ctx, state)
}
