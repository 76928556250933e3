package keys

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "keys")
	check(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func add(ring keyring.Ring) (keyring.Ring, error) {
	return append(ring, keyring.NewKey(time.Time{})), nil
}

func TestChangeWritesWhatNodesRead(t *testing.T) {
	for name, path := range map[string]string{
		"missing": filepath.Join(t.TempDir(), "new/keys"), "empty": fileWith(t, ""), "blank": fileWith(t, "# ours\n\n"),
	} {
		t.Run(name, func(t *testing.T) {
			first, err := InFile(path, add)
			check(t, err)
			both, err := InFile(path, add)
			check(t, err)
			if read, err := keyring.Load(path); err != nil || len(read) != 2 || read[0] != first[0] || !slices.Equal(read, both) {
				t.Errorf("the file has %d keys, %v", len(read), err)
			}
			info, err := os.Stat(path)
			check(t, err)
			if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 || info.Mode() != 0o600 {
				t.Errorf("the directory has %v, and the keys have the mode %v", entries, info.Mode())
			}
		})
	}
}

func TestChangeLeavesTheFileAlone(t *testing.T) {
	key := strings.Repeat("A", 43) + "="
	list := func(ring keyring.Ring) (keyring.Ring, error) { return ring, nil }
	for _, tc := range []struct {
		name, content string
		change        func(keyring.Ring) (keyring.Ring, error)
		want          string
	}{
		{"listed", key + " # ours\r\n", list, ""},
		{"listed, with a local time", key + " 2030-01-31T17:30:00+05:30 # ours\n", list, ""},
		{"unreadable", key[1:], add, "line 1"},
		{"refused", key, func(keyring.Ring) (keyring.Ring, error) { return nil, errors.New("refused") }, "refused"},
		{"none would be left", key, func(keyring.Ring) (keyring.Ring, error) { return nil, nil }, "it has no key"},
		{"more than nodes read", strings.Repeat(key+"\n", 64), add, "it has over 64 keys"},
	} {
		path := fileWith(t, tc.content)
		_, err := InFile(path, tc.change)
		if (err == nil) != (tc.want == "") || err != nil && !strings.HasPrefix(err.Error(), path+": "+tc.want) {
			t.Errorf("%s: got %v, want %q", tc.name, err, tc.want)
		}
		if got, err := os.ReadFile(path); err != nil || string(got) != tc.content {
			t.Errorf("%s: the file has become %q, %v", tc.name, got, err)
		}
	}
}
