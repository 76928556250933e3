package cli_test

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/cli"
	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

type node struct {
	t      *testing.T
	ctx    context.Context
	config string
	store  store.Store
}

func newNode(t *testing.T) *node {
	dir := t.TempDir()
	n := &node{t: t, ctx: t.Context(), config: filepath.Join(dir, "config.toml"), store: store.Store(filepath.Join(dir, "store"))}
	n.write(n.config, fmt.Sprintf("store_dir = %q", n.store))
	return n
}

func (n *node) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) write(path, content string) {
	n.t.Helper()
	n.check(errors.Join(os.RemoveAll(path), os.WriteFile(path, []byte(content), 0o600)))
}

func (n *node) add(m snapshot.Manifest) store.Snapshot {
	n.t.Helper()
	d, err := n.store.NewDraft()
	n.check(err)
	log, stats := filepath.Join(string(d.Dir), criu.DumpLog), filepath.Join(string(d.Dir), criu.DumpStats)
	for _, path := range []string{d.Spec(), d.Layer(), d.Images() + "/pages-1.img", log, stats} {
		n.write(path, "content")
	}
	snapshot, err := d.Commit("shop", m)
	n.check(err)
	return snapshot
}

func (n *node) run(args ...string) (string, error) {
	var out strings.Builder
	cmd := cli.New(n.config)
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	err := cmd.ExecuteContext(n.ctx)
	return out.String(), err
}

func (n *node) output(args ...string) string {
	n.t.Helper()
	out, err := n.run(args...)
	n.check(err)
	return out
}

func TestSnapshots(t *testing.T) {
	n := newNode(t)
	if got := n.output("snapshots", "-o", "json"); got != "[]\n" {
		t.Errorf("an empty list is %q", got)
	}
	daysAgo := func(days time.Duration) time.Time { return time.Now().Add(-days * 24 * time.Hour) }
	brief := settings.Container{MaxAge: settings.Duration(time.Hour)}
	named := n.add(snapshot.Manifest{
		Name: "warm", Pod: "a", Container: "main", Created: daysAgo(10), Settings: brief, MappedBytes: 3 << 20,
	})
	evidence := &snapshot.Evidence{Recorded: true}
	expired := n.add(snapshot.Manifest{
		Automatic: true, Evidence: evidence, Pod: "b", Container: "main", Created: daysAgo(11), Settings: brief,
	})
	sick := n.add(snapshot.Manifest{Automatic: true, Evidence: evidence, Pod: "c", Container: "main", Created: daysAgo(12)})
	for _, pod := range []string{"x", "y", "z"} {
		n.check(sick.Strike(pod, reason.RestoreFailed.Because("boom")))
	}
	torn := n.add(snapshot.Manifest{})
	n.write(filepath.Join(string(torn.Dir), "manifest.json"), "{")

	var rows []string
	for line := range strings.Lines(n.output("snapshots")) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	if want := []string{
		"ID NAMESPACE NAME POD CONTAINER SIZE MAPPED AGE STATE REGISTRY",
		named.ID + " shop warm a main 0 MiB 3 MiB 10d Ready -",
		expired.ID + " shop - b main 0 MiB 0 MiB 11d Expired -",
		sick.ID + " shop - c main 0 MiB 0 MiB 12d Quarantined -",
		torn.ID + " shop - - - 0 MiB 0 MiB - Damaged -",
	}; !slices.Equal(rows, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(rows, "\n"), strings.Join(want, "\n"))
	}

	// A struct would take the public keys in any case, and hide one that is left out.
	var listed []map[string]json.RawMessage
	n.check(json.Unmarshal([]byte(n.output("snapshots", "-o", "json")), &listed))
	for key, want := range map[string]string{"id": expired.ID, "namespace": "shop", "name": "", "pod": "b", "container": "main"} {
		if got := string(listed[1][key]); got != `"`+want+`"` {
			t.Errorf("%s is %s, want %q", key, got, want)
		}
	}
}

func TestSnapshotsWithoutEvidence(t *testing.T) {
	for name, want := range map[string]string{"": "{true Retired}", "warm": "{false Ready}"} {
		n := newNode(t)
		id := n.add(snapshot.Manifest{Automatic: true, Name: name, Pod: "a", Container: "main", Created: time.Now()}).ID
		var listed []struct {
			Automatic bool
			State     string
		}
		n.check(json.Unmarshal([]byte(n.output("snapshots", "-o", "json")), &listed))
		if got := fmt.Sprint(listed[0]); got != want {
			t.Errorf("with the name %q it is listed as %s, want %s", name, got, want)
		}
		if archive := n.output("export", id, "-"); !strings.Contains(archive, "checkpoint/pages-1.img") {
			t.Errorf("with the name %q its archive has no pages", name)
		}
	}
}

func TestUnquarantine(t *testing.T) {
	n := newNode(t)
	mended, damaged := n.add(snapshot.Manifest{Name: "mended"}), n.add(snapshot.Manifest{Name: "damaged"})
	n.write(damaged.Dir.Layer(), "CONTENT")
	for _, s := range []store.Snapshot{mended, damaged} {
		n.check(s.Strike("pod", snapshot.Damaged.Because("a read failed")))
	}
	n.output("unquarantine", mended.ID)
	if _, err := n.run("unquarantine", damaged.ID); !strings.Contains(fmt.Sprint(err), "is damaged") {
		t.Errorf("clearing a damaged snapshot: %v", err)
	}
	if table := n.output("snapshots"); strings.Count(table, "Ready") != 1 || strings.Count(table, "Damaged") != 1 {
		t.Errorf("want one snapshot Ready and one Damaged, got\n%s", table)
	}
}

func TestBadInput(t *testing.T) {
	n := newNode(t)
	id, dir := n.add(snapshot.Manifest{}).ID, t.TempDir()
	for _, tc := range []struct {
		args []string
		want string
	}{
		{[]string{"snapshot"}, "Did you mean"},
		{[]string{"snapshots", "shop"}, "usage: rekindle snapshots"},
		{[]string{"snapshots", "-o", "yaml"}, "use table or json"},
		{[]string{"rm"}, "usage: rekindle rm ID..."},
		{[]string{"rm", ""}, `no snapshot ""`},
		{[]string{"export", id}, "usage: rekindle export ID FILE"},
		{[]string{"export", "nope", "-"}, "`rekindle snapshots` lists the IDs"},
		{[]string{"export", id, dir}, "not a regular file"},
		{[]string{"export", id, ""}, "give a file's name"},
		{[]string{"export", id, dir + "/missing/a.tar"}, `a.tar": no such file or directory`},
	} {
		if out, err := n.run(tc.args...); !strings.Contains(fmt.Sprint(err), tc.want) || out != "" {
			t.Errorf("%q: printed %q and failed with %v; want %q", tc.args, out, err, tc.want)
		}
	}

	n.write(n.config, fmt.Sprintf("store_dir = %q\nstore = 1", n.store))
	if _, err := n.run("snapshots"); !strings.Contains(fmt.Sprint(err), n.config+": line 2") {
		t.Errorf("with a mistake in the config: %v", err)
	}
}

func TestExport(t *testing.T) {
	n := newNode(t)
	id, path := n.add(snapshot.Manifest{}).ID, filepath.Join(t.TempDir(), "a.tar")
	n.write(path, "earlier")
	n.output("export", id[:4], path)
	archive, err := os.ReadFile(path)
	n.check(err)
	if string(archive) != n.output("export", id, "-") {
		t.Error("the file differs from standard output")
	}
	if info, _ := os.Stat(path); info.Mode() != 0o600 {
		t.Errorf("an archive of secrets has mode %v", info.Mode())
	}
	var names []string
	for r := tar.NewReader(strings.NewReader(string(archive))); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		n.check(err)
		names = append(names, header.Name)
	}
	if !slices.Contains(names, "config.dump") || !slices.Contains(names, "checkpoint/pages-1.img") {
		t.Errorf("the archive holds %q", names)
	}
}

func TestFailedExportChangesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*node, store.Snapshot){
		"is damaged": func(n *node, s store.Snapshot) { n.write(s.Dir.Layer(), "CONTENT") },
		"volume-0.tar": func(n *node, s store.Snapshot) {
			n.check(n.store.Remove(s))
			n.add(snapshot.Manifest{Volumes: make([]snapshot.Volume, 1)})
		},
		"canceled": func(n *node, _ store.Snapshot) {
			ctx, cancel := context.WithCancel(n.ctx)
			n.ctx = ctx
			cancel()
		},
	} {
		n, dir := newNode(t), t.TempDir()
		spoil(n, n.add(snapshot.Manifest{}))
		all, err := n.store.All()
		n.check(err)
		earlier := filepath.Join(dir, "earlier.tar")
		n.write(earlier, "earlier")
		for _, file := range []string{earlier, filepath.Join(dir, "new.tar"), "-"} {
			if _, err := n.run("export", all[0].ID, file); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("export to %s: %v, want %q", file, err, want)
			}
		}
		left, _ := os.ReadDir(dir)
		if content, _ := os.ReadFile(earlier); len(left) != 1 || string(content) != "earlier" {
			t.Errorf("%s: left %v, and the earlier file with %d bytes", want, left, len(content))
		}
	}
}

func TestRemove(t *testing.T) {
	n := newNode(t)
	a, b, kept := n.add(snapshot.Manifest{}).ID, n.add(snapshot.Manifest{}).ID, n.add(snapshot.Manifest{}).ID
	if _, err := n.run("rm", kept, "nope"); err == nil {
		t.Error("a wrong ID is no error")
	}
	if got := n.output("rm", a, b[:12]); got != a+"\n"+b+"\n" {
		t.Errorf("printed %q", got)
	}
	if all, err := n.store.All(); err != nil || len(all) != 1 || all[0].ID != kept {
		t.Errorf("left %+v, %v; want only %s", all, err, kept)
	}
}
