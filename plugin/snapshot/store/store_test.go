package store

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

func TestReadersSeeOnlyWholeSnapshots(t *testing.T) {
	s := Store(t.TempDir())
	stop, failure := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for err == nil {
			select {
			case <-stop:
				failure <- nil
				return
			default:
			}
			var all []Snapshot
			all, err = s.All()
			for _, snapshot := range all {
				err = errors.Join(err, snapshot.Verify(true))
			}
		}
		<-stop
		failure <- err
	}()
	for range 5 {
		commit(t, s, manifest("a", "", 0))
	}
	close(stop)
	check(t, <-failure)
	wantPods(t, s, "a", "a", "a", "a", "a")
}

func TestCommit(t *testing.T) {
	s := Store(t.TempDir())
	d := draft(t, s)
	wantPods(t, s)
	snapshot, err := d.Commit(namespace, manifest("a", "", 0))
	check(t, err)
	draft(t, s)
	check(t, errors.Join(d.Discard(), s.DiscardDrafts(), reopen(t, s, snapshot).Verify(true)))
	if left, _ := disk.Names(s.path("staging")); len(left) > 0 {
		t.Errorf("drafts left: %q", left)
	}
	check(t, filepath.Walk(s.path("snapshots"), func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestFailedCommitLeavesNoSnapshot(t *testing.T) {
	s := Store(t.TempDir())
	d := draft(t, s)
	for _, bad := range []string{"", ".", "..", "a/b", "/a"} {
		if _, err := d.Commit(bad, manifest("a", "", 0)); err == nil {
			t.Errorf("committed to the namespace %q", bad)
		}
	}
	check(t, os.Symlink("gone", d.file("unreadable")))
	if _, err := d.Commit(namespace, manifest("a", "", 0)); err == nil {
		t.Error("committed a file that cannot be read")
	}
	wantPods(t, s)
}

func TestGet(t *testing.T) {
	s := Store(t.TempDir())
	for _, id := range []string{"ab12", "ab34"} {
		check(t, os.Rename(string(commit(t, s, manifest(id, "", 0)).Dir), s.path("snapshots", namespace, id)))
	}
	for id, want := range map[string]string{
		"ab12": "ab12", "ab3": "ab34", "ab": "give more of it", "c": "no snapshot", "": "no snapshot",
	} {
		if got, err := s.Get(id); !strings.Contains(fmt.Sprint(got.Pod, err), want) {
			t.Errorf("Get(%q) = %q, %v; want %q", id, got.Pod, err, want)
		}
	}
}

func TestNewerFormatIsLeftAlone(t *testing.T) {
	for _, newer := range []string{
		`{"version":9,"pod":"new","automatic":true}`, `{"version":9,"pod":"new","size":"a lot","created":7}`,
	} {
		s := Store(t.TempDir())
		snap := commit(t, s, manifest("new", "", time.Hour))
		write(t, snap.Dir.file(manifestFile), newer)

		_, miss := s.Match(Query{Namespace: namespace})
		fill := fillWhole(s.Checkout("c"), reopen(t, s, snap), false)
		if reasonOf(miss) != reason.SnapshotTooNew || reasonOf(fill) != reason.SnapshotTooNew {
			t.Errorf("%s: Match says %v, and Fill %v", newer, miss, fill)
		}
		if err := s.MakeRoom(Quota{Bytes: 100}, 100, 0); reasonOf(err) != reason.StoreFull {
			t.Errorf("%s: MakeRoom() = %v", newer, err)
		}
		check(t, s.Supersede(commit(t, s, snapshot.Manifest{Pod: "a", Automatic: true})))
		wantPods(t, s, "a", "new")
	}
}

// The files under testdata are what format 1 looks like on a node. They are never regenerated.
func TestFormat1StaysReadable(t *testing.T) {
	s := Store(t.TempDir())
	check(t, os.CopyFS(string(s), os.DirFS("testdata/format-1")))
	snapshot, err := s.Match(Query{
		Namespace: namespace, Container: "main", Source: &settings.Source{Name: "warm"},
		Fingerprint: parts("env POD_NAME=2"), Node: fingerprint.Node{CPUFeatures: []string{"avx"}, Kernel: "6.1.0"},
	})
	check(t, err)
	check(t, errors.Join(snapshot.Verify(true), s.Checkout("c").Create(), fillWhole(s.Checkout("c"), snapshot, true)))
	if snapshot.Pod != "web-1" || !snapshot.Automatic || snapshot.Health.Strikes != 1 || snapshot.MappedBytes != 22 ||
		!slices.Equal(snapshot.PodIPs, []netip.Addr{netip.MustParseAddr("10.0.0.1")}) ||
		snapshot.Settings.Lifecycle.PostRestore == nil {
		t.Errorf("read as %+v", snapshot)
	}

	// It leaves the node with the IDs of format 2, which an earlier release must not take for phrases.
	if described, err := snapshot.Describe(); err != nil || described.Manifest.Version < 2 {
		t.Errorf("it is described as format %d, %v", described.Manifest.Version, err)
	}

	// A field that was renamed or dropped would be missing from this copy.
	again := filepath.Join(t.TempDir(), manifestFile)
	check(t, disk.Write(again, snapshot.Manifest))
	want := strings.Replace(read(t, snapshot.Dir.file(manifestFile)), `"env POD_NAME"`, `"env:POD_NAME"`, 1)
	if got := read(t, again); got != want {
		t.Errorf("the manifest reads as\n%s\nand was written as\n%s", got, want)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func TestKeepLog(t *testing.T) {
	s, cause := Store(t.TempDir()), errors.New("the dump failed")
	log := s.path("dump.log")
	if err := s.KeepLog(log, "c", cause); err.Error() != cause.Error() {
		t.Errorf("without a log: %v", err)
	}
	// The IDs fall, so that within a second each log sorts before the last.
	for id := 99; id > 99-3*keptFailures; id-- {
		write(t, log, fmt.Sprint(id))
		err := s.KeepLog(log, fmt.Sprint(id), cause)
		_, rest, _ := strings.Cut(err.Error(), "log is ")
		if !errors.Is(err, cause) || read(t, strings.TrimSuffix(rest, " on the node)")) != fmt.Sprint(id) {
			t.Fatalf("log %d: %v", id, err)
		}
	}
	if kept, _ := disk.Names(s.path("failures")); len(kept) != keptFailures {
		t.Errorf("%d logs are kept, want %d", len(kept), keptFailures)
	}
}
