package store

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

func TestVerify(t *testing.T) {
	flip := func(path string) error {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		data[len(data)/2] ^= 1
		return errors.Join(os.Chmod(path, 0o600), os.WriteFile(path, data, 0o600))
	}
	rot := func(path string) error { return errors.Join(flip(path), os.Chtimes(path, sealedAt, sealedAt)) }
	cut := func(path string) error { return errors.Join(os.Chmod(path, 0o600), os.Truncate(path, 3)) }
	link := func(path string) error { return errors.Join(os.Rename(path, path+"~"), os.Symlink(path+"~", path)) }
	for _, tc := range []struct {
		name, file   string
		damage       func(path string) error
		onlyThorough bool
	}{
		{"missing", mmFile, os.Remove, false},
		{"truncated", pagesFile, cut, false},
		{"a symlink", mmFile, link, false},
		{"a small file, rotten", mmFile, rot, false},
		{"a large file, written to", pagesFile, flip, false},
		{"a large file, rotten", pagesFile, rot, true},
		{"manifest changed", manifestFile, flip, false},
		{"manifest torn", manifestFile, cut, false},
		{"manifest missing", manifestFile, os.Remove, false},
		{"list torn", contentsFile, cut, false},
		{"list missing", contentsFile, os.Remove, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := Store(t.TempDir())
			d := draft(t, s)
			write(t, d.file(pagesFile), strings.Repeat("x", alwaysRead+1))
			snapshot, err := d.Commit(namespace, manifest("a", "", 0))
			check(t, errors.Join(err, snapshot.Verify(true)))
			check(t, tc.damage(snapshot.Dir.file(tc.file)))
			snapshot = reopen(t, s, snapshot)

			_, described := snapshot.Describe()
			for _, err := range []error{snapshot.Verify(true), described} {
				if reasonOf(err) != reason.SnapshotDamaged || !strings.Contains(err.Error(), strings.TrimSuffix(tc.file, ".json")) {
					t.Errorf("thoroughly: %v", err)
				}
			}
			for _, err := range []error{snapshot.Verify(false), fillWhole(s.Checkout("c"), snapshot, false)} {
				if (reasonOf(err) == reason.SnapshotDamaged) == tc.onlyThorough {
					t.Errorf("quickly: %v", err)
				}
			}
		})
	}
}

// filesIn maps each file of a checkout to its content, which is its name in the snapshot.
func filesIn(t *testing.T, c Checkout) map[string]string {
	t.Helper()
	found := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(string(c)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found[name] = read(t, filepath.Join(string(c), name))
		}
		return err
	}))
	return found
}

func TestCheckout(t *testing.T) {
	s := Store(t.TempDir())
	snapshot, c := commit(t, s, manifest("a", "", 0)), s.Checkout("c")
	expect := func(step string, err error, want map[string]string) {
		t.Helper()
		if got := filesIn(t, c); err != nil || !maps.Equal(got, want) {
			t.Fatalf("%s: %v, with the files %v; want %v", step, err, got, want)
		}
	}
	copied := map[string]string{
		"restore/" + pagesFile: pagesFile, "restore/" + mmFile: mmFile,
		"restore/rootfs-diff.tar": "rootfs-diff.tar", "restore/volume-0.tar": "volume-0.tar",
	}
	mapped := maps.Clone(copied)
	mapped["restore/"+mmFile], mapped["pages/pages-1.img"] = "mapped/mm-1.img", pagesFile

	expect("create", c.Create(), nil)
	expect("fill, mapped", fillWhole(c, snapshot, true), mapped)
	expect("empty", c.Empty(), nil)
	expect("fill, as dumped", fillWhole(c, snapshot, false), copied)
	expect("fill again", errors.Join(c.Empty(), fillWhole(c, snapshot, true)), mapped)
	expect("remove the snapshot", s.Remove(snapshot), mapped)
	expect("trim", c.Trim(), map[string]string{"pages/pages-1.img": pagesFile})
}

func fillWhole(c Checkout, s Snapshot, mapped bool) error {
	linkImages, err := c.Fill(s, mapped)
	if err != nil {
		return err
	}
	return linkImages()
}
