package install

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

func (u *removal) store() store.Store { return store.Store(u.files.Resolve(u.cfg.StoreDir)) }

// outlastsUninstall is true of a snapshot that has a name or is kept, or may be so. Nothing could make it again.
func outlastsUninstall(s store.Snapshot) bool {
	kindUnknown := s.Unreadable != nil && s.Kind() == 0
	return s.Is(snapshot.Named|snapshot.Kept) || kindUnknown && !s.Damaged()
}

// removeSnapshots must come after the daemon has stopped making them. Clones keep their pages through links of their own.
func (u *removal) removeSnapshots() error {
	all, err := u.store().All()
	var left []store.Snapshot
	var removed int
	for _, s := range all {
		if !u.Purge && outlastsUninstall(s) {
			left = append(left, s)
			continue
		}
		if !u.DryRun {
			if removeErr := u.store().Remove(s); removeErr != nil {
				err = errors.Join(err, fmt.Errorf("remove snapshot %s: %w", s.ID, removeErr))
				continue
			}
		}
		removed++
	}
	u.reportSnapshots(removed, left)
	return err
}

func (u *removal) reportSnapshots(removed int, left []store.Snapshot) {
	verb := "removed"
	if u.DryRun {
		verb = "that would be removed"
	}
	if removed > 0 {
		u.say("Snapshots %s: %d.", verb, removed)
	}
	dir := filepath.Join(u.cfg.StoreDir, "snapshots")
	if len(left) > 0 {
		u.say("These named snapshots stay, and a later install uses them:")
		for _, s := range left {
			what := fmt.Sprintf("%q of container %q in namespace %s", s.Name, s.Container, s.Namespace)
			if s.Is(snapshot.Kept) {
				what = fmt.Sprintf("the kept state of container %q of pod %s/%s", s.Container, s.Namespace, s.Pod)
			} else if s.Name == "" {
				what = "one that cannot be read, and may have a name"
			}
			u.say("  %s: %s", what, filepath.Join(dir, s.Namespace, s.ID))
		}
		u.say("They hold secrets. To remove one, delete its directory. To remove all, delete %s.", dir)
	}
	if u.cfg.Registry != "" {
		u.say("The encrypted copies in %s stay. Once no node uses them, delete that repository and the keys.", u.cfg.Registry)
	}
}
