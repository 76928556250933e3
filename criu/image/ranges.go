package image

import (
	"cmp"
	"io"
	"os"
	"slices"
	"sort"
)

// A Range of addresses is half-open.
type Range struct{ Start, End uint64 }

// Size is in bytes.
func (r Range) Size() uint64 { return r.End - r.Start }

// Contains reports whether addr lies in the range.
func (r Range) Contains(addr uint64) bool { return r.Start <= addr && addr < r.End }

// isPagesFrom reports whether the range is one or more whole pages, none of them below addr.
func (r Range) isPagesFrom(addr uint64) bool {
	return addr <= r.Start && r.Start < r.End && (r.Start|r.End)%PageSize == 0
}

// Intersect returns an empty range if the two do not overlap.
func (r Range) Intersect(other Range) Range {
	start := max(r.Start, other.Start)
	return Range{start, max(start, min(r.End, other.End))}
}

// A Run is memory whose bytes lie in one piece in a page file.
type Run struct {
	Range
	File   *os.File
	Offset uint64
}

// Clip returns the part of the run that lies in a range.
func (r Run) Clip(to Range) Run {
	clipped := r.Intersect(to)
	return Run{clipped, r.File, r.Offset + clipped.Start - r.Start}
}

// Read fills buf with the run's bytes from addr on.
func (r Run) Read(addr uint64, buf []byte) error {
	_, err := r.File.ReadAt(buf, int64(r.Offset+addr-r.Start))
	return err
}

func (r Run) copyTo(dst *os.File) error {
	// From the file's own position, io.CopyN becomes copy_file_range.
	if _, err := r.File.Seek(int64(r.Offset), io.SeekStart); err != nil {
		return err
	}
	_, err := io.CopyN(dst, r.File, int64(r.Size()))
	return err
}

// Runs are sorted by address and do not overlap.
type Runs []Run

// Add appends r, as part of the last run if it continues that one.
func (rs Runs) Add(r Run) Runs {
	if r.Size() == 0 {
		return rs
	}
	if len(rs) > 0 {
		last := &rs[len(rs)-1]
		if last.End == r.Start && last.File == r.File && last.Offset+last.Size() == r.Offset {
			last.End = r.End
			return rs
		}
	}
	return append(rs, r)
}

// cutAt ends the last run at addr, which it contains.
func (rs Runs) cutAt(addr uint64) Runs {
	last := rs[len(rs)-1]
	return rs[:len(rs)-1].Add(last.Clip(Range{last.Start, addr}))
}

// from drops the runs that end before addr.
func (rs Runs) from(addr uint64) Runs {
	return rs[sort.Search(len(rs), func(i int) bool { return rs[i].End > addr }):]
}

// At returns the run that contains addr.
func (rs Runs) At(addr uint64) (Run, bool) {
	if rest := rs.from(addr); len(rest) > 0 && rest[0].Contains(addr) {
		return rest[0], true
	}
	return Run{}, false
}

// Within returns the parts that lie in a range.
func (rs Runs) Within(bounds Range) Runs {
	var found Runs
	for _, r := range rs.from(bounds.Start) {
		if r.Start >= bounds.End {
			break
		}
		found = append(found, r.Clip(bounds))
	}
	return found
}

// Without returns what holes leave of rs.
func (rs Runs) Without(holes Runs) Runs {
	var left Runs
	for _, r := range rs {
		from := r.Start
		for _, hole := range holes.Within(r.Range) {
			left = left.Add(r.Clip(Range{from, hole.Start}))
			from = hole.End
		}
		left = left.Add(r.Clip(Range{from, r.End}))
	}
	return left
}

// Merge sorts runs that do not overlap into one list.
func Merge(lists ...Runs) Runs {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b Run) int { return cmp.Compare(a.Start, b.Start) })
	return all
}
