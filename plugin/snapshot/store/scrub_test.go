package store

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// commitLarge makes a snapshot whose pages no restore reads, and which end in a part of a block.
func commitLarge(t *testing.T, s Store) Snapshot {
	d := draft(t, s)
	write(t, d.file(pagesFile), strings.Repeat("x", largeBlock+1001))
	snap, err := d.Commit(namespace, manifest("a", "", 0))
	check(t, err)
	return snap
}

func overwrite(path string, offset int64) error {
	if err := os.Chmod(path, 0o600); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteAt([]byte("y"), offset)
	return err
}

// rotLastByte changes a file as a disk does, with no trace in its times.
func rotLastByte(path string) error {
	return errors.Join(overwrite(path, largeBlock+1000), os.Chtimes(path, sealedAt, sealedAt))
}

func reboot(t *testing.T, s Store, snap Snapshot) Snapshot {
	check(t, snap.update(func(h *snapshot.Health) { h.CheckedIn = "an earlier boot" }))
	return reopen(t, s, snap)
}

func TestPagesAreCheckedOnceAfterABoot(t *testing.T) {
	s := Store(t.TempDir())
	snap := reboot(t, s, commitLarge(t, s))
	if err := snap.CheckAfterBoot(0); !errors.Is(err, ErrCheckTooSlow) {
		t.Errorf("with no time: %v", err)
	}
	check(t, reopen(t, s, snap).CheckAfterBoot(time.Hour))
	check(t, rotLastByte(snap.Dir.file(pagesFile)))
	check(t, reopen(t, s, snap).CheckAfterBoot(0)) // it reads nothing
	wantProblem(t, "after the next boot", reboot(t, s, snap).CheckAfterBoot(time.Hour), snapshot.Damaged)
}

func TestANewSnapshotIsNotCheckedAgain(t *testing.T) {
	s := Store(t.TempDir())
	check(t, reopen(t, s, commitLarge(t, s)).CheckAfterBoot(0))
}

func TestScrub(t *testing.T) {
	cut := func(path string) error { return errors.Join(overwrite(path, 0), os.Truncate(path, 9)) }
	for _, tc := range []struct {
		name, file         string
		damage             func(path string) error
		unnoticed, reaches bool
	}{
		{"rotten pages", pagesFile, rotLastByte, true, true},
		{"pages written to", pagesFile, func(path string) error { return overwrite(path, 0) }, false, true},
		{"short pages", pagesFile, cut, false, true},
		{"missing pages", pagesFile, os.Remove, false, false},
		{"a small file", mmFile, func(path string) error { return overwrite(path, 0) }, false, false},
		{"the list", contentsFile, os.Remove, false, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := Store(t.TempDir())
			snap := commitLarge(t, s)
			mapping, copying := s.Checkout("mapping"), s.Checkout("copying")
			check(t, errors.Join(mapping.Create(), fillWhole(mapping, snap, true), copying.Create(), fillWhole(copying, snap, false)))
			damage, err := snap.Scrub(t.Context())
			if damage != nil || err != nil || reopen(t, s, snap).Health.Scrubbed.IsZero() {
				t.Fatalf("a whole snapshot: %v, %v, %+v", damage, err, reopen(t, s, snap).Health)
			}

			check(t, tc.damage(snap.Dir.file(tc.file)))
			damage, err = snap.Scrub(t.Context())
			if damage == nil || err != nil || !reopen(t, s, snap).Damaged() {
				t.Fatalf("%v, %v, %+v", damage, err, reopen(t, s, snap).Health)
			}
			if damage.Unnoticed() != tc.unnoticed || damage.Reaches(mapping) != tc.reaches || damage.Reaches(copying) {
				t.Errorf("unnoticed: %v; it reaches a clone that maps: %v, and one that does not: %v",
					damage.Unnoticed(), damage.Reaches(mapping), damage.Reaches(copying))
			}
		})
	}
}

func TestPagesThatCannotBeReadAreNoLongerTrusted(t *testing.T) {
	s := Store(t.TempDir())
	snap := commitLarge(t, s)
	pages := snap.Dir.file(pagesFile)
	// A link out of the snapshot cannot be opened. That says as little about the bytes as EIO does.
	check(t, errors.Join(os.Rename(pages, pages+"~"), os.Symlink("/", pages)))
	damage, err := snap.Scrub(t.Context())
	wantProblem(t, "the scrub", err, snapshot.Unreadable)
	check(t, os.Rename(pages+"~", pages))
	snap = reopen(t, s, snap)
	if damage != nil || snap.Damaged() || !errors.Is(snap.CheckAfterBoot(0), ErrCheckTooSlow) {
		t.Errorf("the damage is %v, and the health %+v", damage, snap.Health)
	}
}
