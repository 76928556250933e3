package memory

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

func TestOnlyLongRunsWithHugePagesAreAligned(t *testing.T) {
	long := minHugeRun / image.PageSize
	for name, c := range map[string]struct {
		advice  int
		unasked bool
		pages   uint64
		aligned bool
	}{
		"advised":             {advice: unix.MADV_HUGEPAGE, pages: 2 * long, aligned: true},
		"advised, and short":  {advice: unix.MADV_HUGEPAGE, pages: long},
		"not advised":         {pages: 2 * long},
		"given without":       {unasked: true, pages: 2 * long, aligned: true},
		"advised against too": {advice: unix.MADV_NOHUGEPAGE, unasked: true, pages: 2 * long},
	} {
		// One run goes through three areas, of which the first has no room for padding.
		p := &image.Process{Pages: image.Runs{{Range: imagetest.Pages(0, c.pages)}}}
		for _, bounds := range [][2]uint64{{0, 1}, {1, long / 2}, {long / 2, c.pages}} {
			area := image.Area{Range: imagetest.Pages(bounds[0], bounds[1]), VMA: anonymous(bounds[0], bounds[1])}
			area.VMA.Madv = new(uint64(1) << c.advice)
			p.Areas = append(p.Areas, area)
		}
		var want []uint64
		if c.aligned {
			want = []uint64{p.Areas[1].Start}
		}
		if got := hugeStarts(p, c.unasked); !slices.Equal(got, want) {
			t.Errorf("%s: %#x, want %#x", name, got, want)
		}
	}
}
