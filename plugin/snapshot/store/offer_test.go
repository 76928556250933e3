package store

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// dumped is a draft as CRIU leaves it, with a page file of that size.
func dumped(t *testing.T, s Store, size int) Draft {
	t.Helper()
	d := draft(t, s)
	check(t, os.Remove(d.file("mapped/mm-1.img")))
	write(t, d.file(pagesFile), strings.Repeat("x", size))
	return d
}

func offer(t *testing.T, d *Draft) (withdraw func() error) {
	t.Helper()
	m := manifest("a", "", 0)
	m.PageFiles = nil
	withdraw, err := d.Offer(namespace, m)
	check(t, err)
	return withdraw
}

func borrow(s Store, namespace string, more ...string) (Snapshot, error) {
	return s.FindOrBorrow(settings.Pod{Mode: settings.ModeAuto}, settings.ColdStart, Query{Namespace: namespace, Fingerprint: parts(more...)})
}

func TestOfferIsForRestoresThatFit(t *testing.T) {
	s := Store(t.TempDir())
	d := dumped(t, s, 2*alwaysRead)
	withdraw := offer(t, &d)
	if got, err := borrow(s, namespace); err != nil || !got.Borrowed() || got.ID != d.id {
		t.Errorf("got %+v, %v", got, err)
	}
	_, elsewhere := borrow(s, "other")
	_, unlike := borrow(s, namespace, "command=2")
	if elsewhere == nil || unlike == nil {
		t.Errorf("another namespace: %v; another command: %v", elsewhere, unlike)
	}
	byName := settings.Pod{Mode: settings.ModeAuto, RestoreFrom: &settings.Source{Name: "warm"}}
	if _, err := s.FindOrBorrow(byName, settings.ColdStart, Query{Namespace: namespace, Fingerprint: parts()}); err == nil {
		t.Error("a pod that names a snapshot has borrowed")
	}
	wantPods(t, s)

	older := commit(t, s, manifest("older", "", 0))
	if got, err := borrow(s, namespace); err != nil || got.ID != older.ID {
		t.Errorf("got %s, %v; want the one that can be mapped", got.ID, err)
	}
	committed, err := d.Commit(namespace, manifest("a", "", 0))
	check(t, errors.Join(err, withdraw(), committed.Verify(true)))
	if left, _ := disk.Names(s.path("staging")); len(left) > 0 {
		t.Errorf("left: %q", left)
	}
}

func TestOfferEndsDuringARestore(t *testing.T) {
	for _, c := range []struct {
		name                   string
		beforeCheckOut, commit bool
		want                   reason.Reason
	}{
		{"committed before the checkout", true, true, ""},
		{"committed after it", false, true, ""},
		{"given up before it", true, false, reason.NoSnapshot},
		{"given up after it", false, false, reason.NoSnapshot},
	} {
		s := Store(t.TempDir())
		d := dumped(t, s, 2*alwaysRead)
		withdraw := offer(t, &d)
		end := func() {
			if c.commit {
				_, err := d.Commit(namespace, manifest("a", "", 0))
				check(t, err)
			}
			check(t, errors.Join(withdraw(), d.Discard()))
		}
		wanted, err := borrow(s, namespace)
		check(t, errors.Join(err, s.Checkout("c").Create()))
		if c.beforeCheckOut {
			end()
		}
		got, confirm, err := s.CheckOut(s.Checkout("c"), wanted, true)
		if !c.beforeCheckOut {
			end()
		}
		if err == nil {
			err = confirm()
		}
		mapped, _ := disk.Names(s.Checkout("c").PagesDir())
		if reasonOf(err) != c.want || got.Borrowed() != (len(mapped) == 0) || got.Borrowed() == (c.commit && c.beforeCheckOut) {
			t.Errorf("%s: %v, borrowed: %t, mapped: %q", c.name, err, got.Borrowed(), mapped)
		}
	}
}

func TestOfferDoesNotOutliveItsProcess(t *testing.T) {
	s := Store(t.TempDir())
	d := dumped(t, s, 1)
	lock, _, err := d.publish(namespace, manifest("a", "", 0))
	check(t, errors.Join(err, lock.Close()))
	if _, err := borrow(s, namespace); reasonOf(err) != reason.NoSnapshot {
		t.Errorf("got %v", err)
	}
	check(t, s.DiscardDrafts())
	if left, _ := disk.Names(s.path("staging")); len(left) > 0 {
		t.Errorf("left: %q", left)
	}
}

// thinDisk takes more into the page cache than it can write.
func thinDisk(t *testing.T) Store {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	pool, dir := t.TempDir(), t.TempDir()
	check(t, syscall.Mount("tmpfs", pool, "tmpfs", 0, "size=8m"))
	t.Cleanup(func() { check(t, syscall.Unmount(pool, syscall.MNT_DETACH)) })
	const script = `mkfs.ext4 -q -O ^has_journal "$0" 64M && mount -o loop,errors=continue "$0" "$1"`
	if out, err := exec.Command("sh", "-c", script, filepath.Join(pool, "disk"), dir).CombinedOutput(); err != nil {
		t.Skipf("needs mkfs.ext4 and a loop device: %v: %s", err, out)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return Store(dir)
}

func TestFailedWriteEndsAnOffer(t *testing.T) {
	s := thinDisk(t)
	d := dumped(t, s, 16<<20)
	// Nothing is flushed yet, and the offer stays locked, as if its process had yet to hear of the failure.
	lock, large, err := d.publish(namespace, manifest("a", "", 0))
	check(t, err)
	defer lock.Close()
	wanted, err := borrow(s, namespace)
	check(t, err)
	_, confirm, err := s.CheckOut(s.Checkout("c"), wanted, false)
	check(t, err)
	if flush(d.file(pagesFile)) == nil {
		t.Fatal("the disk took it all")
	}

	if err := confirm(); reasonOf(err) != reason.SnapshotDamaged {
		t.Errorf("the restore under way: %v", err)
	}
	if _, err := borrow(s, namespace); reasonOf(err) != reason.NoSnapshot {
		t.Errorf("the next restore: %v", err)
	}
	d.written = large.flushInBackground(func() {})
	if _, err := d.Commit(namespace, manifest("a", "", 0)); err == nil {
		t.Error("it was committed, because others had seen the error first")
	}
}
