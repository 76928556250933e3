package share

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
)

// Search looks for a PodSnapshot's snapshots in the registry.
func (s *Sharer) Search(ctx context.Context, uid string, order exchange.Search) (found exchange.Found) {
	session, err := s.registry.Open()
	if err != nil {
		slog.Warn("the registry was not searched", "error", err)
		return exchange.Found{Unsure: true}
	}
	entries, err := session.Find(ctx, registry.ByOwner(order.Namespace, uid), order.Containers, s.Machine)
	for _, e := range entries {
		if s.Cluster.Revoked(e.Namespace, e.ID) {
			found.Unusable = "it has been revoked"
		} else if _, damaged := s.damaged.Get(e.ID); damaged {
			found.Unusable = "the registry's copy is damaged"
		} else {
			found.InRegistry = append(found.InRegistry, e.ID)
		}
	}
	// One that is too new for this node serves others, and so may one whose key has not reached it.
	if registry.Unusable(err) && snapshot.ProblemOf(err) != snapshot.TooNew && !s.mayArrive(registry.MissingKey(err)) {
		found.Unusable = fmt.Sprintf("%.300v", err)
	} else if err != nil {
		slog.Warn("the registry was not searched", "error", err)
		found.Unsure = true
	}
	return found
}
