package store

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

func TestMatch(t *testing.T) {
	s := Store(t.TempDir())
	commit(t, s, manifest("older", "", 2*time.Hour, "env A=1"))
	commit(t, s, manifest("newer", "", time.Hour, "env A=1"))
	commit(t, s, manifest("far", "", 0, "env A=2", "env B=2", "env C=2"))
	named := manifest("named", "warm", 0, "env N=1", "revision=1")
	named.Settings.PerPodEnv = []string{"POD"}
	commit(t, s, named)
	expired := manifest("expired", "old", time.Hour, "env E=1", "env F=1")
	expired.Automatic, expired.Settings.MaxAge = true, settings.Duration(time.Minute)
	commit(t, s, expired)
	demanding := manifest("demanding", "avx", 0)
	demanding.Node.CPUFeatures = []string{"avx"}
	commit(t, s, demanding)
	sick := commit(t, s, manifest("sick", "", time.Hour, "env Q=1", "env R=1"))
	for _, pod := range []string{"x", "y", "z"} {
		check(t, sick.Strike(pod, reason.RestoreFailed.Because("boom")))
	}
	_, err := draft(t, s).Commit("other", manifest("foreign", "theirs", 0))
	check(t, err)

	warm := &settings.Source{Name: "warm"}
	for _, tc := range []struct {
		name, namespace, container string
		source                     *settings.Source
		parts                      fingerprint.Fingerprint
		pod                        string
		reason                     reason.Reason
		says                       string
	}{
		{name: "the newest that fits", parts: parts("env A=1"), pod: "newer"},
		{
			name: "the closest miss", parts: parts("env A=3"), reason: reason.SnapshotMismatch,
			says: "pod newer, does not fit: env A differs",
		},
		{name: "another workload", parts: parts("image=2", "command=2"), reason: reason.NoSnapshot},
		{name: "a named one unasked", parts: named.Fingerprint, reason: reason.SnapshotMismatch},
		{name: "expired", parts: expired.Fingerprint, pod: "expired", reason: reason.SnapshotExpired},
		{name: "quarantined", parts: sick.Fingerprint, pod: "sick", reason: reason.SnapshotQuarantined, says: "boom"},
		{name: "another namespace", namespace: "other", parts: parts("env A=1"), reason: reason.NoSnapshot},
		{name: "a path for a namespace", namespace: "other/../" + namespace, parts: parts("env A=1"), reason: "no outcome"},

		{name: "by name", source: warm, parts: parts("env N=1", "revision=2", "env POD=2"), pod: "named"},
		{name: "by name, of any age", source: &settings.Source{Name: "old"}, parts: expired.Fingerprint, pod: "expired"},
		{
			name: "by name, another workload", source: warm, parts: parts("image=2", "command=2"),
			reason: reason.SnapshotMismatch, says: "image differs",
		},
		{
			name: "by name, another container", container: "app", source: warm, parts: named.Fingerprint,
			reason: reason.NoSnapshot, says: `container "app"`,
		},
		{
			name: "by name and container", container: "app", source: &settings.Source{Name: "warm", Container: "main"},
			parts: named.Fingerprint, pod: "named",
		},
		{name: "by name, another namespace", source: &settings.Source{Name: "theirs"}, parts: parts(), reason: reason.NoSnapshot},
		{
			name: "by name, a lesser CPU", source: &settings.Source{Name: "avx"}, parts: parts(),
			reason: reason.SnapshotMismatch, says: "CPU feature avx",
		},
	} {
		got, err := s.Match(Query{
			Namespace: cmp.Or(tc.namespace, namespace), Container: cmp.Or(tc.container, "main"), Source: tc.source,
			Fingerprint: tc.parts,
		})
		if got.Pod != tc.pod || reasonOf(err) != tc.reason || !strings.Contains(fmt.Sprint(err), tc.says) {
			t.Errorf("%s: got %q and %s (%v), want %q and %s (%s)", tc.name, got.Pod, reasonOf(err), err, tc.pod, tc.reason, tc.says)
		}
	}
}

func TestNamedListsTheNewestOfEachContainer(t *testing.T) {
	s := Store(t.TempDir())
	sidecar := manifest("sidecar", "warm", 3*time.Hour)
	sidecar.Container = "proxy"
	for _, m := range []snapshot.Manifest{
		manifest("other", "cold", 0), manifest("newer", "warm", time.Hour), manifest("older", "warm", 2*time.Hour), sidecar,
	} {
		commit(t, s, m)
	}
	all, err := s.In(namespace)
	if got := Named(all, "warm", nil); err != nil || len(got) != 2 || got[0].Pod != "newer" || got[1].Pod != "sidecar" {
		t.Errorf("Named() = %+v, %v", got, err)
	}
}

func TestFindTriesTheNameFirst(t *testing.T) {
	s := Store(t.TempDir())
	commit(t, s, manifest("named", "warm", 0))
	commit(t, s, manifest("automatic", "", 0))
	warm, missing := &settings.Source{Name: "warm"}, &settings.Source{Name: "missing"}
	for _, tc := range []struct {
		request   settings.Pod
		onFailure settings.FailurePolicy
		pod       string
		reason    reason.Reason
	}{
		{settings.Pod{Mode: settings.ModeAuto}, settings.Fail, "automatic", ""},
		{settings.Pod{Mode: settings.ModeAuto, RestoreFrom: warm}, settings.ColdStart, "named", ""},
		{settings.Pod{Mode: settings.ModeAuto, RestoreFrom: missing}, settings.ColdStart, "automatic", ""},
		{settings.Pod{Mode: settings.ModeAuto, RestoreFrom: missing}, settings.Fail, "", reason.NoSnapshot},
		{settings.Pod{Mode: settings.ModeManual, RestoreFrom: missing}, settings.ColdStart, "", reason.NoSnapshot},
		{settings.Pod{Mode: settings.ModeManual}, settings.ColdStart, "", reason.NotRequested},
	} {
		q := Query{Namespace: namespace, Container: "main", Fingerprint: parts()}
		q.Settings.OnRestoreFailure = tc.onFailure
		if got, err := s.Find(tc.request, q); got.Pod != tc.pod || reasonOf(err) != tc.reason {
			t.Errorf("%+v: got %q and %v", tc, got.Pod, err)
		}
	}
}

func TestOnlyABakedSnapshotOutlastsARestart(t *testing.T) {
	restartedAt := func(mark string) fingerprint.Fingerprint {
		f := parts()
		f["restarted-at"] = fingerprint.AutomaticPart(mark)
		return f
	}
	for name, c := range map[string]struct {
		baked  bool
		chosen settings.Container
		want   reason.Reason
	}{
		"baked":                       {baked: true},
		"captured":                    {want: reason.SnapshotMismatch},
		"baked, with an unseen input": {true, settings.Container{IgnoreVolumes: []string{"models"}}, reason.SnapshotMismatch},
	} {
		s := Store(t.TempDir())
		m := manifest("source", "", 0)
		m.Baked, m.Fingerprint = c.baked, restartedAt("")
		commit(t, s, m)
		q := Query{Namespace: namespace, Fingerprint: restartedAt("noon"), Settings: c.chosen}
		_, err := s.Find(settings.Pod{Mode: settings.ModeAuto}, q)
		if got := reasonOf(err); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatAMissIsCalled(t *testing.T) {
	s := Store(t.TempDir())
	m := manifest("source", "", 0)
	m.Workload = "deployment/web"
	stored := commit(t, s, m)
	of := func(workload string, more ...string) Query {
		return Query{Namespace: namespace, Container: "main", Fingerprint: parts(more...), Facts: snapshot.Facts{Workload: workload}}
	}
	revoked := of("deployment/web")
	revoked.Revoked = []string{stored.ID}
	for name, c := range map[string]struct {
		Query
		want reason.Reason
	}{
		"another workload with that image": {of("deployment/api", "command=2"), reason.NoSnapshot},
		"another workload that is alike":   {of("deployment/api"), ""},
		"a new image and command":          {of("deployment/web", "image=2", "command=2"), reason.SnapshotMismatch},
		"revoked":                          {revoked, reason.NoSnapshot},
	} {
		if _, err := s.Match(c.Query); reasonOf(err) != c.want {
			t.Errorf("%s: %v, want %q", name, err, c.want)
		}
	}
}
