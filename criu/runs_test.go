package criu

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

func randomRuns(rng *rand.Rand, files []*os.File) (runs, runsModel) {
	var rs runs
	model := runsModel{}
	for addr, offset := uint64(0), uint64(0); addr < modelAddresses; {
		addr, offset = addr+rng.Uint64N(3)/2*rng.Uint64N(6), offset+rng.Uint64N(3)/2
		r := run{span{addr, addr + rng.Uint64N(6)}, files[rng.IntN(len(files))], offset}
		for rs = rs.add(r); addr < r.end; addr, offset = addr+1, offset+1 {
			model[addr] = bytePlace{r.file, offset}
		}
	}
	return rs, model
}

// expectRuns also requires them to be sorted, apart, not empty and merged where they can be.
func expectRuns(t *testing.T, what string, rs runs, model runsModel, keep func(addr uint64) bool) {
	t.Helper()
	got, want := runsModel{}, maps.Clone(model)
	maps.DeleteFunc(want, func(addr uint64, _ bytePlace) bool { return !keep(addr) })
	for i, r := range rs {
		continues := got[r.start-1] == bytePlace{r.file, r.offset - 1}
		if r.start >= r.end || i > 0 && rs[i-1].end > r.start || continues {
			t.Fatalf("%s: run %d of %v is out of place", what, i, rs)
		}
		for addr := r.start; addr < r.end; addr++ {
			got[addr] = bytePlace{r.file, r.offset + addr - r.start}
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
		s := span{start, start + 1 + rng.Uint64N(modelAddresses/2)}

		expectRuns(t, "within", rs.within(s), model, func(addr uint64) bool { return s.start <= addr && addr < s.end })
		expectRuns(t, "without", rs.without(holes), model, func(addr uint64) bool { return inHoles[addr].file == nil })

		shuffled := slices.Clone(rs)
		rng.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		shuffled.sort()
		expectRuns(t, "add and sort", shuffled, model, func(uint64) bool { return true })
	}
}

func TestSpanIntersect(t *testing.T) {
	for _, tc := range []struct{ other, want span }{
		{span{0, 30}, span{10, 20}}, {span{12, 14}, span{12, 14}}, {span{15, 30}, span{15, 20}}, {span{0, 11}, span{10, 11}},
		{span{20, 30}, span{}}, {span{25, 30}, span{}}, {span{0, 5}, span{}},
	} {
		if got := (span{10, 20}).intersect(tc.other); got.size() != tc.want.size() || got.size() > 0 && got != tc.want {
			t.Errorf("with %v: got %v, want %v", tc.other, got, tc.want)
		}
	}
}
