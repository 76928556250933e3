package doctor

import (
	"context"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// checkRegistry never fails, because a node works without its registry, and must keep taking pods.
func checkRegistry(ctx context.Context, cfg config.Config) Check {
	if cfg.Registry == "" {
		return Skipped.Because("there is none, so snapshots stay on this node")
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	session, err := (&registry.Client{Config: cfg}).Open()
	if err != nil {
		return Warning.Because("%v", err).WithFix("put keys, config.json and ca.crt into %s", cfg.RegistryDir)
	}
	last, err := session.LastSweep(ctx)
	if err != nil {
		return Warning.Because("%s cannot be read: %v", cfg.Registry, err).WithFix("check that it is up, and config.json and ca.crt in %s", cfg.RegistryDir)
	}
	if last.KeyID != "" && !session.HasKey(last.KeyID) {
		return Warning.Because("another node seals with the key %.16q, which this one does not have", last.KeyID).WithFix("give every node the same %s", cfg.RegistryKeys())
	}
	all, _ := store.Store(cfg.StoreDir).All() // the store's check reports that
	for _, s := range all {
		if state := s.Sharing(cfg.Registry); state.Reason == reason.PushFailed {
			return Warning.Because("%s", state.Message).WithFix("check that the account may push, and that the registry has room")
		}
	}
	if last.SealedKeyID != "" && last.SealedKeyID != session.KeyID() {
		return Warning.Because("its snapshots are yet to be sealed with the key %s", session.KeyID()).WithFix("wait for a sweep, which begins within 20 minutes, before `rekindle keys retire`")
	}
	return Pass.Because("%s, with the key %s", cfg.Registry, session.KeyID())
}
