package kube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// stuckSharing never ends the prefetch of the name "slow", and fails any other.
type stuckSharing struct{ Sharing }

func (stuckSharing) Pushes() exchange.Pushes                       { return exchange.Pushes{"id": ""} }
func (stuckSharing) Prune()                                        {}
func (stuckSharing) Unshare(context.Context, string, string) error { return nil }

func (stuckSharing) Prefetch(ctx context.Context, want exchange.Want) error {
	if want.Name == "slow" {
		<-ctx.Done()
	}
	return errors.New("boom")
}

func TestSlowPrefetchesHoldUpNothing(t *testing.T) {
	const slow = 20
	orders := map[string]string{
		exchange.PrefetchPrefix + "quick": exchange.Encode(exchange.Prefetch{}),
		exchange.RemovalPrefix + "gone":   "shop",
		exchange.UnsharePrefix + "gone":   "shop",
	}
	for i := range slow {
		orders[fmt.Sprint(exchange.PrefetchPrefix, i)] = exchange.Encode(exchange.Prefetch{Want: exchange.Want{Name: "slow"}})
	}
	api := newAPIServer(t, orders)
	stop := run(t, NewReporter(New(api.config)), Daemon{Sharing: stuckSharing{}, Withdrawn: func(string) {}})
	api.await(t, "the label, the info, the pushes and the answers", func() bool {
		annotations := api.node.Annotations
		info, _ := exchange.Info(annotations)
		published := api.node.Labels[exchange.ReadyLabel] == "true" && info.Sharing && len(exchange.PublishedPushes(annotations)) == 1
		answered := exchange.Prefetches(annotations)["quick"].Failure != nil
		return published && answered && len(exchange.Removals(annotations))+len(exchange.Unshares(annotations)) == 0
	})
	stop()
	if order, stands := exchange.Prefetches(api.node.Annotations)["0"]; !stands || order.Failure != nil {
		t.Errorf("the daemon's end has answered an order that the next daemon should carry out: %+v", order)
	}
}

func TestNextDaemonRemembersWithoutTheAPIServer(t *testing.T) {
	api := newAPIServer(t, map[string]string{exchange.RemovalPrefix + "gone": "shop", exchange.LifecyclesKey: `{"web":{}}`})
	api.classes = fmt.Sprintf(`{"metadata":{"name":%q,"annotations":{%q:"true"}}}`, podspec.RuntimeClass, podspec.DisabledKey)
	first := New(api.config)
	if first.Disabled() != nil || first.Withdrawn("gone") {
		t.Fatal("a new node knows of a switch or a withdrawal")
	}
	var told atomic.Bool
	stop := run(t, NewReporter(first), Daemon{Withdrawn: func(id string) { told.Store(id == "gone" && first.Withdrawn(id)) }})
	api.await(t, "the removal and the records", func() bool {
		_, switchErr := os.Stat(filepath.Join(api.config.StoreDir, store.DisabledFile))
		_, lifecyclesErr := os.Stat(filepath.Join(api.config.StoreDir, store.LifecyclesFile))
		return switchErr == nil && lifecyclesErr == nil && len(exchange.Removals(api.node.Annotations)) == 0
	})
	stop()

	next := New(api.config)
	if !told.Load() || !next.Withdrawn("gone") || next.Withdrawn("other") {
		t.Errorf("told: %v, remembered: %v", told.Load(), next.withdrawn)
	}
	if next.Disabled() == nil || string(next.Lifecycles()["web"]) != "{}" {
		t.Errorf("the switch is %v, and the lifecycles are %s", next.Disabled(), next.Lifecycles())
	}
}
