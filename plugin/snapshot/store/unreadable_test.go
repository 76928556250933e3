package store

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// failReads makes each read of a record fail with EIO, as one of a process's first page does, until mend is called.
func failReads(t *testing.T, path string) (mend func()) {
	t.Helper()
	check(t, os.Rename(path, path+"~"))
	check(t, os.Symlink("/proc/self/mem", path))
	if _, err := os.ReadFile(path); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the read gives %v", err)
	}
	return func() { check(t, os.Rename(path+"~", path)) }
}

func byName(name string) Query {
	return Query{Namespace: namespace, Container: "main", Source: &settings.Source{Name: name}, Fingerprint: parts()}
}

func wantProblem(t *testing.T, step string, err error, want snapshot.Problem) {
	t.Helper()
	if got := snapshot.ProblemOf(err); got != want || want == "" && err != nil {
		t.Errorf("%s: got %q (%v), want %q", step, got, err, want)
	}
}

func TestAFailedReadCostsNoSnapshot(t *testing.T) {
	for _, file := range []string{manifestFile, contentsFile, healthFile} {
		t.Run(file, func(t *testing.T) {
			s := Store(t.TempDir())
			named := commit(t, s, manifest("named", "warm", time.Hour))
			check(t, named.Vouch("1"))
			mend := failReads(t, named.Dir.file(file))

			unreadable := reopen(t, s, named)
			err := fillWhole(s.Checkout("c"), unreadable, false)
			wantProblem(t, "a restore", err, snapshot.Unreadable)
			for pod := range maxStrikes {
				if err := named.Strike(fmt.Sprint(pod), err); (err != nil) != (file == healthFile) {
					t.Errorf("a strike: %v", err)
				}
			}
			check(t, s.Supersede(commit(t, s, manifest("automatic", "", 0))))
			if err := s.MakeRoom(Quota{Bytes: 100}, 100, 0); reasonOf(err) != reason.StoreFull {
				t.Errorf("it would be evicted: %v", err)
			}

			mend()
			got, err := s.Match(byName("warm"))
			check(t, err)
			check(t, got.Verify(true))
			if !got.Health.Proven || got.Health.Strikes != 0 {
				t.Errorf("its health is %+v", got.Health)
			}
		})
	}
}

func TestAListedFileThatCannotBeOpenedIsNotDamaged(t *testing.T) {
	snap := commit(t, Store(t.TempDir()), manifest("a", "", 0))
	listed, err := disk.Read[contents](snap.Dir.file(contentsFile))
	check(t, err)
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	err = snap.verifyFile(listed[0], true)
	check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	wantProblem(t, "with no descriptor left", err, snapshot.Unreadable)
}

func TestReadsThatKeepFailingLetACaptureReplaceASnapshot(t *testing.T) {
	s := Store(t.TempDir())
	snap := commit(t, s, manifest("a", "", 0))
	for pod := 1; pod <= maxStrikes; pod++ {
		check(t, snap.Strike(fmt.Sprint(pod), snapshot.Unreadable.Because("EIO")))
		if health := reopen(t, s, snap).Health; health.Outdated != (pod == maxStrikes) || health.Quarantine != nil {
			t.Errorf("after %d pods: %+v", pod, health)
		}
	}
}

func TestAPodSnapshotsRemovalWaitsForAnUnreadableManifest(t *testing.T) {
	s := Store(t.TempDir())
	m := manifest("owned", "warm", 0)
	m.Request = "uid"
	mend := failReads(t, commit(t, s, m).Dir.file(manifestFile))
	wantProblem(t, "the first try", s.RemoveRequested(namespace, "uid"), snapshot.Unreadable)
	mend()
	check(t, s.RemoveRequested(namespace, "uid"))
	wantPods(t, s)
}

func TestAWholeManifestThatDoesNotDecodeIsNotDamaged(t *testing.T) {
	s := Store(t.TempDir())
	snap := commit(t, s, manifest("later", "warm", time.Hour))
	write(t, snap.Dir.file(manifestFile), `{"version":1,"pod":"later","size":"a lot"}`)
	wantProblem(t, "with another checksum", reopen(t, s, snap).Trouble(), snapshot.Damaged)

	sealed, err := sealFile(snap.Dir, manifestFile)
	check(t, err)
	check(t, disk.Write(snap.Dir.file(contentsFile), contents{sealed}))
	wantProblem(t, "with its own checksum", reopen(t, s, snap).Trouble(), snapshot.TooNew)
	check(t, s.Supersede(commit(t, s, manifest("a", "", 0))))
	wantPods(t, s, "a", "later")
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

func TestAWriteThatTheDiskLosesIsNotCommitted(t *testing.T) {
	s := thinDisk(t)
	d := draft(t, s)
	write(t, d.file(pagesFile), strings.Repeat("x", 16<<20))
	if _, err := d.Commit(namespace, manifest("a", "", 0)); err == nil {
		t.Error("it was committed")
	}
	wantPods(t, s)
}
