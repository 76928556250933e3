package registry

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCutCoversEachByteOnce(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		size, files := 1+random.Int64N(8), make([]snapshot.File, random.IntN(6))
		var want, got []string
		for i := range files {
			files[i] = snapshot.File{Name: fmt.Sprint(i), Size: random.Int64N(3*size + 1)}
			for at := range files[i].Size {
				want = append(want, fmt.Sprintf("%d@%d in %d", i, at, int64(len(want))/size))
			}
		}
		chunks := cut(files, size)
		for i, pieces := range chunks {
			for _, p := range pieces {
				for at := range p.size {
					got = append(got, fmt.Sprintf("%s@%d in %d", p.file.Name, p.offset+at, i))
				}
			}
		}
		// A header is refused unless it has this count of chunks.
		if count := (int64(len(want)) + size - 1) / size; int64(len(chunks)) != count || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("seed %d: %v in chunks of %d gives %v", seed, files, size, chunks)
		}
	}
}

func dirWith(t *testing.T, files map[snapshot.File]string) store.Dir {
	dir := store.Dir(t.TempDir())
	for file, content := range files {
		check(t, os.WriteFile(dir.Path(file), []byte(content), 0o600))
	}
	return dir
}

func TestChunks(t *testing.T) {
	a, b := snapshot.File{Name: "a", Size: 10}, snapshot.File{Name: "b", Size: 20}
	content := map[snapshot.File]string{a: "0123456789", b: "abcdefghijklmnopqrst"}
	source, chunks := dirWith(t, content), cut([]snapshot.File{a, b}, 16)
	identity, err := age.GenerateX25519Identity()
	check(t, err)
	another, err := age.GenerateX25519Identity()
	check(t, err)
	packed := func(to *age.X25519Identity, pieces ...piece) []byte {
		var out bytes.Buffer
		check(t, chunk{pieces, source, to}.pack(&out))
		return out.Bytes()
	}

	dir := dirWith(t, map[snapshot.File]string{a: "", b: ""})
	for _, i := range []int{1, 0, 1} { // they arrive in any order, and again after a failure
		check(t, chunk{chunks[i], dir, identity}.unpack(bytes.NewReader(packed(identity, chunks[i]...))))
	}
	for file, want := range content {
		if got, err := os.ReadFile(dir.Path(file)); err != nil || string(got) != want {
			t.Errorf("%s is %q, %v", file.Name, got, err)
		}
	}

	declared := piece{b, 0, 15}
	good := packed(identity, declared)
	changed := bytes.Clone(good)
	changed[len(changed)-20] ^= 1
	for _, tc := range []struct {
		name  string
		chunk []byte
		want  string
	}{
		{"more than declared", packed(identity, piece{b, 0, 16}), "more than it declares"},
		{"less than declared", packed(identity, piece{b, 0, 14}), "shorter than it declares"},
		{"nothing", packed(identity), "shorter than it declares"},
		{"another snapshot's", packed(another, declared), "did not match"},
		{"changed byte", changed, "authenticate"},
		{"cut short", good[:len(good)-1], "authenticate"},
		{"bytes after it", append(bytes.Clone(good), 0), "authenticate"},
	} {
		dir := dirWith(t, map[snapshot.File]string{b: ""})
		err := chunk{[]piece{declared}, dir, identity}.unpack(bytes.NewReader(tc.chunk))
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %q", tc.name, err, tc.want)
		}
		if got, err := os.ReadFile(dir.Path(b)); err != nil || int64(len(got)) > declared.size {
			t.Errorf("%s: it wrote %q, %v", tc.name, got, err)
		}
	}
}
