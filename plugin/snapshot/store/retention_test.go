package store

import (
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

func TestAnAutomaticSnapshotOutlivesItsName(t *testing.T) {
	const repository = "registry.example/snapshots"
	for way, endName := range map[string]func(Store, Snapshot) error{
		"captured again": func(s Store, _ Snapshot) error {
			return s.Supersede(commit(t, s, manifest("again", "warm", 0, "env A=1")))
		},
		"used on another node": Store.DropName,
	} {
		s := Store(t.TempDir())
		m := manifest("both", "warm", time.Hour)
		m.Automatic = true
		both := commit(t, s, m)
		check(t, both.RecordPush(repository, snapshot.Pushed.Because("under its name")))
		check(t, endName(s, both))
		check(t, both.RecordPush(repository, snapshot.Pushed.Because("by a push that was under way")))

		if got, err := s.Match(byName("warm")); err == nil {
			t.Errorf("%s: the name leads to pod %s", way, got.Pod)
		}
		got, err := s.Match(Query{Namespace: namespace, Fingerprint: parts()})
		check(t, err)
		described, err := got.Describe()
		check(t, err)
		if m := described.Manifest; got.ID != both.ID || m.Kind() != snapshot.Automatic || m.Owned() || !m.Evictable() {
			t.Errorf("%s: it has become %+v", way, m)
		}
		if state := got.Sharing(repository).State; state != snapshot.Pushing {
			t.Errorf("%s: it is %s, though the registry's copy goes with the name", way, state)
		}
	}
}

func TestASnapshotThatIsReplacedInBothRolesGoes(t *testing.T) {
	s := Store(t.TempDir())
	both := func(pod string, age time.Duration) snapshot.Manifest {
		m := manifest(pod, "warm", age)
		m.Automatic = true
		return m
	}
	retired := both("retired", 2*time.Hour)
	retired.Evidence = nil
	commit(t, s, retired)
	commit(t, s, both("old", time.Hour))

	check(t, s.Supersede(commit(t, s, manifest("automatic", "", time.Minute))))
	wantPods(t, s, "retired", "old", "automatic")
	check(t, s.Supersede(commit(t, s, both("new", 0))))
	wantPods(t, s, "new")
}

// The older one stays if it cannot be read at the moment of its replacement.
func TestANameLeadsOnlyToItsNewestSnapshot(t *testing.T) {
	s := Store(t.TempDir())
	commit(t, s, manifest("replaced", "warm", time.Hour))
	commit(t, s, manifest("newest", "warm", 0, "env A=1"))
	_, err := s.Match(byName("warm"))
	wantProblem(t, "a pod that fits only the replaced one", err, snapshot.Differs)
}

func TestAWorkloadKeepsEnoughRevisionsForARollback(t *testing.T) {
	s := Store(t.TempDir())
	revision := func(pod, workload string, hours time.Duration, more ...string) Snapshot {
		m := manifest(pod, "", hours*time.Hour, append(more, "env REVISION="+pod)...)
		m.Workload = workload
		return commit(t, s, m)
	}
	revision("of another workload", "deployment/api", 9)
	revision("of another ordinal", "deployment/web", 9, "ordinal=1")
	running := revision("running", "deployment/web", 8)
	check(t, s.Checkout("clone").Create())
	check(t, fillWhole(s.Checkout("clone"), running, true))
	check(t, revision("rolled back to", "deployment/web", 7).MarkUsed())
	revision("oldest", "deployment/web", 6)
	revision("older", "deployment/web", 5)
	revision("previous", "deployment/web", 4)

	check(t, s.Supersede(revision("present", "deployment/web", 0)))
	wantPods(t, s, "of another workload", "of another ordinal", "running", "rolled back to", "previous", "present")
}

func TestBakesDoNotPushOutTheDeployedRevision(t *testing.T) {
	s := Store(t.TempDir())
	for age, pod := range []string{"5", "4", "3", "2", "deployed"} {
		m := manifest(pod, "", time.Duration(age)*time.Hour, "env REVISION="+pod)
		m.Workload, m.StandIn = "deployment/web", pod != "deployed"
		commit(t, s, m)
	}
	all, err := s.All()
	check(t, err)
	check(t, s.Supersede(all[0]))
	wantPods(t, s, "5", "4", "3", "deployed")
}
