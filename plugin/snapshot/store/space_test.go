package store

import (
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

func TestMakeRoom(t *testing.T) {
	s := Store(t.TempDir())
	size := commit(t, s, manifest("named", "warm", 9*time.Hour)).Size
	c := s.Checkout("c")
	check(t, c.Create())
	check(t, fillWhole(c, commit(t, s, manifest("mapped", "", 8*time.Hour)), true))
	check(t, c.Trim())
	check(t, commit(t, s, manifest("used", "", 7*time.Hour)).MarkUsed())
	commit(t, s, manifest("old", "", 6*time.Hour))
	commit(t, s, manifest("young", "", time.Hour))
	check(t, commit(t, s, manifest("sick", "", 0)).Strike("x", snapshot.Damaged.Because("torn")))
	all, quota := []string{"named", "mapped", "used", "young", "old", "sick"}, Quota{Bytes: 6 * size}

	// Each step starts from what the last one left.
	for _, step := range []struct {
		name  string
		quota Quota
		size  int64
		want  reason.Reason
		left  int
	}{
		{"it fits exactly", Quota{Bytes: 7 * size}, size, "", 6},
		{"too large for the quota", quota, 4*size + 1, reason.StoreFull, 6},
		{"too large for the disk", Quota{Bytes: 1 << 62, MinFreePercent: 20}, 1 << 60, reason.StoreFull, 6},
		{"quarantined first", quota, 1, "", 5},
		{"then the least recently used", quota, 2 * size, "", 4},
		{"use counts, and not age", quota, 3 * size, "", 3},
		{"all that can go", quota, 4 * size, "", 2},
	} {
		checked := s.CheckRoom(step.quota, step.size)
		if err := s.MakeRoom(step.quota, step.size, 0); reasonOf(err) != step.want || reasonOf(checked) != step.want {
			t.Errorf("%s: MakeRoom says %v and CheckRoom %v, want %q", step.name, err, checked, step.want)
		}
		wantPods(t, s, all[:step.left]...)
	}

	check(t, c.Remove())
	check(t, s.MakeRoom(quota, 5*size, 0))
	wantPods(t, s, "named")
}

func TestSupersede(t *testing.T) {
	s := Store(t.TempDir())
	sidecar := manifest("sidecar", "warm", time.Hour)
	sidecar.Container = "proxy"
	for _, m := range []snapshot.Manifest{
		manifest("alike", "", time.Hour), manifest("unlike", "", time.Hour, "env A=1"),
		manifest("named", "warm", time.Hour), sidecar,
	} {
		commit(t, s, m)
	}
	_, err := draft(t, s).Commit("other", manifest("foreign", "", time.Hour))
	check(t, err)
	write(t, commit(t, s, manifest("torn", "", time.Hour)).Dir.file(manifestFile), "{")

	check(t, s.Supersede(commit(t, s, manifest("named-again", "warm", 0))))
	wantPods(t, s, "alike", "unlike", "named-again", "sidecar", "foreign")
	check(t, s.Supersede(commit(t, s, manifest("newest", "", 0))))
	wantPods(t, s, "newest", "unlike", "named-again", "sidecar", "foreign")
}

func TestSnapshotsOfOtherFindingsStayUpToALimit(t *testing.T) {
	s := Store(t.TempDir())
	finding := func(pod, address string, age time.Duration) Snapshot {
		m := manifest(pod, "", age)
		m.Evidence = &snapshot.Evidence{Recorded: true, ServiceLinks: map[string]string{"DB": address}}
		return commit(t, s, m)
	}
	for i, pod := range []string{"a", "b", "c", "d"} {
		check(t, s.Supersede(finding(pod, pod, time.Duration(10-i)*time.Minute)))
	}
	wantPods(t, s, "d", "c", "b")
	check(t, s.Supersede(finding("like-c", "c", 0)))
	wantPods(t, s, "like-c", "d", "b")
}
