package match

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"go.yaml.in/yaml/v3"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func server() Container {
	return Container{
		Use:      Use{Capture: true, Automatic: true},
		Facts:    snapshot.Facts{Declared: true, Probed: true, NamespaceUID: "first"},
		Settings: settings.Container{Name: "main"},
		Spec:     &specs.Spec{Process: &specs.Process{}, Linux: &specs.Linux{}},
	}
}

// mounted returns the container with a new volume at /data, which holds one file unless content is "".
func mounted(t *testing.T, c Container, kind mounts.Kind, content string) Container {
	dir := t.TempDir()
	if content != "" {
		must(t, os.WriteFile(filepath.Join(dir, "file"), []byte(content), 0o644))
	}
	c.Mounts = mounts.List{{Mount: specs.Mount{Source: dir, Destination: "/data"}, Kind: kind}}
	return c
}

// captured runs start between the container's create and its freeze.
func captured(c Container, start func(dir string)) snapshot.Manifest {
	atCreate := Record(c)
	if start != nil {
		start(c.Mounts[0].Source)
	}
	c.Standing = &Standing{Frozen: true}
	return snapshot.Manifest{Evidence: new(Recheck(c, atCreate)), Created: time.Now()}
}

func fits(c Container, s snapshot.Manifest) bool {
	c.Capture = false
	return len(Compare(c, Record(c), s)) == 0
}

func reasons(found Obstacles) (all []reason.Reason) {
	for _, o := range found.List {
		all = append(all, o.Reason)
	}
	return all
}

func TestIgnoredVolumeTakesItsPartsOutOfAComparison(t *testing.T) {
	c := server()
	c.Volumes, c.Settings.IgnoreVolumes = []snapshot.PodVolume{{Name: "flags", Path: "/etc/my flags"}}, []string{"flags"}
	for part, want := range map[fingerprint.ID]bool{
		fingerprint.Content("/etc/my flags"): true, fingerprint.VolumeAt("/etc/my flags"): true,
		fingerprint.SourceOf("/etc/my flags/"): true,
		"mount:/etc/my flags":                  false, fingerprint.Content("/etc/other"): false, fingerprint.Image: false,
	} {
		source := snapshot.Manifest{Fingerprint: fingerprint.Fingerprint{part: {Digest: "other"}}}
		if fits(c, source) != want {
			t.Errorf("%q: want %v", part, want)
		}
	}
}

func TestPastedLinesLiftAllAtOnce(t *testing.T) {
	c := server()
	c.Settings.PerPodEnv = []string{"EARLIER"}
	c.PostStart, c.PerPod = true, []fingerprint.ID{fingerprint.Env("POD_IP"), fingerprint.Env("it's:[odd]")}
	c.Volumes = []snapshot.PodVolume{
		{Name: "disk", Path: "/dev/disk", Block: true}, {Name: "null", Path: "/dev/other", Block: true},
	}
	found := Judge(c, snapshot.Evidence{})
	want := []reason.Reason{
		reason.PerPodValue, reason.PerPodValue, reason.PostStartHook, reason.VolumeNotCompared, reason.VolumeNotCompared,
	}
	if !slices.Equal(reasons(found), want) {
		t.Fatalf("got %v, want %v", reasons(found), want)
	}

	message := found.Outcome().Message
	_, pasted, _ := strings.Cut(message, "annotations: ")
	var annotations map[string]string
	must(t, yaml.Unmarshal([]byte(pasted), &annotations))
	request, err := settings.Parse(annotations)
	must(t, err)
	c.Settings = request.Containers[0]
	if left := Judge(c, snapshot.Evidence{}).Outcome(); left != nil || !slices.Contains(c.Settings.PerPodEnv, "EARLIER") {
		t.Errorf("after pasting %s: %v, with %+v", pasted, left, c.Settings)
	}
}

func TestManyObstaclesFitACondition(t *testing.T) {
	c := server()
	c.PostStart, c.Job = true, true
	for i := range 8 {
		c.PerPod = append(c.PerPod, fingerprint.Env(fmt.Sprint("VARIABLE_", i)))
	}
	message := Judge(c, snapshot.Evidence{}).Outcome().About("main").Message
	for _, fragment := range []string{"env VARIABLE_7", "Job", "postStart", "allow: [PostStart]", "VARIABLE_7]}]'"} {
		if !strings.Contains(message, fragment) || len(message) > 1024 {
			t.Errorf("%d bytes, which must have %q: %s", len(message), fragment, message)
		}
	}
}

func TestWhatIsNotKnownStandsInTheWay(t *testing.T) {
	for name, change := range map[string]func(*Container){
		"the pod":                       func(c *Container) { c.Facts = snapshot.Facts{Unseen: true} },
		"the namespace":                 func(c *Container) { c.NamespaceUID = "" },
		"the hooks of a pod of kubelet": func(c *Container) { c.Facts = snapshot.Facts{FromKubelet: true} },
	} {
		for _, use := range []Use{{}, {Automatic: true}} {
			c := server()
			c.Use = use
			change(&c)
			if Judge(c, Record(c)).Outcome() == nil {
				t.Errorf("%s is not known, and nothing stands in the way of %+v", name, use)
			}
		}
	}
}

func TestInlineVolumeGoesByContent(t *testing.T) {
	c := server()
	c.Volumes = []snapshot.PodVolume{{Name: "secrets", Path: "/data", PerPod: true}}
	source := captured(mounted(t, c, mounts.Persistent, "password"), nil)
	if !fits(mounted(t, c, mounts.Persistent, "password"), source) || fits(mounted(t, c, mounts.Persistent, "PASSWORD"), source) {
		t.Error("a pod with the same secret must fit, and one with another must not")
	}
}

func TestEntriesPastTheLimit(t *testing.T) {
	t.Setenv("TMPDIR", "/dev/shm") // a disk takes many seconds to make them
	c := mounted(t, server(), mounts.Persistent, "x")
	for i := range maxEntries {
		must(t, syscall.Mknod(filepath.Join(c.Mounts[0].Source, fmt.Sprint(i)), syscall.S_IFREG, 0))
	}
	outcome := Judge(c, Record(c)).Outcome()
	if outcome == nil || outcome.Reason != reason.VolumeNotCompared || !strings.Contains(outcome.Message, "over 100000 entries") {
		t.Errorf("got %v", outcome)
	}
	c.Settings.IgnoreVolumes = []string{"/data"}
	if outcome := Judge(c, Record(c)).Outcome(); outcome != nil {
		t.Errorf("with ignoreVolumes: %v", outcome)
	}
}

func TestScratchOfASnapshotWithAName(t *testing.T) {
	c := server()
	c.Automatic = false
	source := captured(mounted(t, c, mounts.Scratch, "at the start"), func(dir string) {
		must(t, os.WriteFile(filepath.Join(dir, "file"), []byte("at the freeze"), 0o644))
	})
	for _, tc := range []struct {
		content         string
		restarted, want bool
	}{
		{"at the start", false, true}, {"at the freeze", true, true}, {"", false, true},
		{"", true, false}, {"the pod's own", false, false},
	} {
		clone := mounted(t, c, mounts.Scratch, tc.content)
		clone.Restarted = tc.restarted
		if got := fits(clone, source); got != tc.want {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}

func TestNamespaceThatWasMadeAgain(t *testing.T) {
	now := time.Now()
	for name, tc := range map[string]struct {
		own    snapshot.Evidence
		source snapshot.Manifest
		want   bool
	}{
		"the same": {
			snapshot.Evidence{NamespaceUID: "a", ServiceAccountUID: "1"},
			snapshot.Manifest{Evidence: &snapshot.Evidence{NamespaceUID: "a"}}, true,
		},
		"another": {
			snapshot.Evidence{NamespaceUID: "a"}, snapshot.Manifest{Evidence: &snapshot.Evidence{NamespaceUID: "b"}, Created: now},
			false,
		},
		"the same account": {
			snapshot.Evidence{ServiceAccountUID: "1"}, snapshot.Manifest{Evidence: &snapshot.Evidence{ServiceAccountUID: "1"}}, true,
		},
		"another account": {
			snapshot.Evidence{ServiceAccountUID: "1"}, snapshot.Manifest{Evidence: &snapshot.Evidence{ServiceAccountUID: "2"}}, false,
		},
		"known on one side":       {snapshot.Evidence{}, snapshot.Manifest{Evidence: &snapshot.Evidence{NamespaceUID: "a"}}, false},
		"no evidence, and later":  {snapshot.Evidence{NamespaceUID: "a"}, snapshot.Manifest{Created: now}, true},
		"no evidence, and before": {snapshot.Evidence{NamespaceUID: "a"}, snapshot.Manifest{Created: now.Add(-time.Hour)}, false},
		"imported": {
			snapshot.Evidence{NamespaceUID: "a"},
			snapshot.Manifest{Evidence: &snapshot.Evidence{NamespaceUID: "b"}, Origin: snapshot.Imported}, true,
		},
	} {
		c := Container{Facts: snapshot.Facts{NamespaceCreated: now.Add(-time.Minute)}}
		if got := Compare(c, tc.own, tc.source); (len(got) == 0) != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestNodeMemoryCountsWithoutALimit(t *testing.T) {
	c := server()
	source := captured(c, nil)
	source.Evidence.NodeMemory -= 1 << 20
	if !fits(c, source) {
		t.Error("a machine of the same size does not fit")
	}
	source.Evidence.NodeMemory *= 2
	if fits(c, source) {
		t.Error("a machine of half the size fits")
	}
}

func TestFilesHeldOnAVolumeThatOutlivesThePod(t *testing.T) {
	for kind, want := range map[mounts.Kind]int{mounts.Persistent: 2, mounts.Scratch: 0} {
		c := mounted(t, server(), kind, "")
		c.Mounts[0].Path = "/data"
		c.Standing = &Standing{Writing: []string{"/tmp/log", "/data/a", "/data/b"}, Deleted: []string{"/data/c"}}
		if found := Judge(c, Record(c)); len(found.List) != want {
			t.Errorf("%s: got %v, want %d obstacles", kind, found.List, want)
		}
	}
}
