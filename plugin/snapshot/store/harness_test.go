package store

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

const (
	namespace = "shop"
	pagesFile = "checkpoint/pages-1.img"
	mmFile    = "checkpoint/mm-1.img"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.RemoveAll(path)) // it may be sealed
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

// parts makes a fingerprint from NAME=DIGEST, on top of an image and a command.
func parts(more ...string) fingerprint.Fingerprint {
	f := fingerprint.Fingerprint{}
	for _, part := range append([]string{"image=1", "command=1"}, more...) {
		name, digest, _ := strings.Cut(part, "=")
		var id fingerprint.ID
		_ = id.UnmarshalText([]byte(name)) // it never fails
		f[id] = fingerprint.Part{Digest: digest, AutomaticOnly: name == "revision"}
	}
	return f
}

// manifest describes a snapshot that is automatic unless it has a name. The tests tell snapshots apart by pod.
func manifest(pod, name string, age time.Duration, more ...string) snapshot.Manifest {
	return snapshot.Manifest{
		Pod: pod, Name: name, Automatic: name == "", Container: "main", Created: time.Now().Add(-age),
		Fingerprint: parts(more...), Evidence: &snapshot.Evidence{}, PageFiles: []string{filepath.Base(pagesFile)},
	}
}

func draft(t *testing.T, s Store) Draft {
	t.Helper()
	d, err := s.NewDraft()
	check(t, err)
	for _, name := range []string{pagesFile, mmFile, "mapped/mm-1.img", "rootfs-diff.tar", "volume-0.tar", "spec.json"} {
		write(t, d.file(name), name)
	}
	return d
}

func commit(t *testing.T, s Store, m snapshot.Manifest) Snapshot {
	t.Helper()
	snapshot, err := draft(t, s).Commit(namespace, m)
	check(t, err)
	return snapshot
}

func reopen(t *testing.T, s Store, snapshot Snapshot) Snapshot {
	t.Helper()
	snapshot, err := s.Get(snapshot.ID)
	check(t, err)
	return snapshot
}

// wantPods checks which snapshots the store holds.
func wantPods(t *testing.T, s Store, want ...string) {
	t.Helper()
	all, err := s.All()
	check(t, err)
	var got []string
	for _, snapshot := range all {
		got = append(got, snapshot.Pod)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("the store holds %q, want %q", got, want)
	}
}

func reasonOf(err error) reason.Reason {
	if err == nil {
		return ""
	}
	return reason.Of(err, "no outcome").Reason
}
