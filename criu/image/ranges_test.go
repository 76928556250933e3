package image

import (
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

// runsModel says, address by address, where runs keep their bytes.
type runsModel map[uint64]bytePlace

type bytePlace struct {
	file   *os.File
	offset uint64
}

const modelAddresses = 48

func randomRuns(rng *rand.Rand, files []*os.File) (Runs, runsModel) {
	var rs Runs
	model := runsModel{}
	for addr, offset := uint64(0), uint64(0); addr < modelAddresses; {
		addr, offset = addr+rng.Uint64N(3)/2*rng.Uint64N(6), offset+rng.Uint64N(3)/2
		r := Run{Range{addr, addr + rng.Uint64N(6)}, files[rng.IntN(len(files))], offset}
		for rs = rs.Add(r); addr < r.End; addr, offset = addr+1, offset+1 {
			model[addr] = bytePlace{r.File, offset}
		}
	}
	return rs, model
}

// expectRuns also requires them to be sorted, apart, not empty and merged where they can be.
func expectRuns(t *testing.T, what string, rs Runs, model runsModel, keep func(addr uint64) bool) {
	t.Helper()
	got, want := runsModel{}, maps.Clone(model)
	maps.DeleteFunc(want, func(addr uint64, _ bytePlace) bool { return !keep(addr) })
	for i, r := range rs {
		continues := got[r.Start-1] == bytePlace{r.File, r.Offset - 1}
		if r.Start >= r.End || i > 0 && rs[i-1].End > r.Start || continues {
			t.Fatalf("%s: run %d of %v is out of place", what, i, rs)
		}
		for addr := r.Start; addr < r.End; addr++ {
			got[addr] = bytePlace{r.File, r.Offset + addr - r.Start}
		}
	}
	if !maps.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestRunsAgreeWithAModel(t *testing.T) {
	rng, files := rand.New(rand.NewPCG(1, 2)), []*os.File{{}, {}}
	for range 2000 {
		rs, model := randomRuns(rng, files)
		holes, inHoles := randomRuns(rng, files)
		start := rng.Uint64N(modelAddresses)
		s := Range{start, start + 1 + rng.Uint64N(modelAddresses/2)}

		expectRuns(t, "within", rs.Within(s), model, func(addr uint64) bool { return s.Start <= addr && addr < s.End })
		expectRuns(t, "without", rs.Without(holes), model, func(addr uint64) bool { return inHoles[addr].file == nil })

		shuffled := slices.Clone(rs)
		rng.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		expectRuns(t, "add and merge", Merge(shuffled[:len(rs)/2], shuffled[len(rs)/2:]), model, func(uint64) bool { return true })
	}
}

func TestRangeIntersect(t *testing.T) {
	for _, tc := range []struct{ other, want Range }{
		{Range{0, 30}, Range{10, 20}}, {Range{12, 14}, Range{12, 14}},
		{Range{15, 30}, Range{15, 20}}, {Range{0, 11}, Range{10, 11}},
		{Range{20, 30}, Range{}}, {Range{25, 30}, Range{}}, {Range{0, 5}, Range{}},
	} {
		got := Range{10, 20}.Intersect(tc.other)
		if got.Size() != tc.want.Size() || got.Size() > 0 && got != tc.want {
			t.Errorf("with %v: got %v, want %v", tc.other, got, tc.want)
		}
	}
}
