package kernel

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func dirWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestCgroupsOfAProcess(t *testing.T) {
	for name, tc := range map[string]struct {
		memberships     string
		freezer, memory Cgroup
	}{
		"v2":             {"0::/pods/a:b\n", "/sys/fs/cgroup/pods/a:b", "/sys/fs/cgroup/pods/a:b"},
		"hybrid":         {"0::/u\n5:freezer:/f\n4:cpu,memory:/m\n", "/sys/fs/cgroup/freezer/f", "/sys/fs/cgroup/cpu,memory/m"},
		"exited, v2":     {"0::/\n", "", "/sys/fs/cgroup"},
		"exited, hybrid": {"5:freezer:/\n4:memory:/\n0::/u\n", "", "/sys/fs/cgroup/memory"},
	} {
		p := Process(dirWith(t, map[string]string{"cgroup": tc.memberships}))
		freezer, err := p.Freezer()
		if freezer != tc.freezer || errors.Is(err, os.ErrProcessDone) != (tc.freezer == "") {
			t.Errorf("%s: the freezer is %q, %v", name, freezer, err)
		}
		memory, err := p.MemoryCgroup()
		if memory != tc.memory || err != nil {
			t.Errorf("%s: the memory cgroup is %q, %v", name, memory, err)
		}
	}
}

func TestMemoryLeavesOutThePageCache(t *testing.T) {
	g := Cgroup(dirWith(t, map[string]string{
		"memory.max": "max\n", "memory.current": "1000\n", "memory.stat": "anon 600\ninactive_file 300\nactive_file 20\n",
	}))
	got, err := g.Memory(os.Getpid())
	if want := (Memory{Limit: math.MaxInt64, Unreclaimable: 680}); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestPIDsLeaveOutThoseThatMustNotBeKilled(t *testing.T) {
	g := Cgroup(dirWith(t, map[string]string{"cgroup.procs": "0\n1\n42\n"}))
	if got := g.PIDs(); !slices.Equal(got, []int{42}) {
		t.Errorf("got %v", got)
	}
}
