package image

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// Align moves pages within the page file, so that each of starts has the same place in a huge page there as in memory.
// The kernel maps a file with huge pages only then. From each start on, a huge page's worth of one area must be dumped.
//
// A page file cannot have gaps. So the padding is a repeat of the pages that follow it, which CRIU writes twice.
// The process cannot be read afterwards, and an error leaves the dump broken.
func (p *Process) Align(starts []uint64) error {
	var layout []Run
	var padding uint64
	for _, r := range p.Pages {
		for _, start := range starts {
			if !r.Contains(start) {
				continue
			}
			before := r.Clip(Range{r.Start, start})
			r = r.Clip(Range{start, r.End})
			repeat := r.Clip(Range{start, start + (start-r.Offset-padding)%disk.HugePage})
			layout = append(layout, before, repeat)
			padding += repeat.Size()
		}
		layout = append(layout, r)
	}
	layout = slices.DeleteFunc(layout, func(r Run) bool { return r.Size() == 0 })
	path := filepath.Join(p.dump.Dir, p.pagesImage())
	old, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer old.Close()
	if err := Replace(path, func(f *os.File) error { return move(f, old, slices.Clone(layout)) }); err != nil {
		return err
	}
	return p.writePagemap(p.dump.Dir, layout, nil)
}

// move writes the runs one after another, a huge page at a time. No byte moves toward the file's start.
// So it works from the end, and cuts the old file as it goes, and the disk never holds the memory twice.
func move(to, old *os.File, layout []Run) error {
	var end uint64
	for _, r := range layout {
		end += r.Size()
	}
	buffer := make([]byte, disk.HugePage)
	for end > 0 {
		start := (end - 1) &^ (disk.HugePage - 1)
		for unfilled := end - start; unfilled > 0; {
			last := &layout[len(layout)-1]
			size := min(unfilled, last.Size())
			unfilled -= size
			last.End -= size
			if err := last.Read(last.End, buffer[unfilled:][:size]); err != nil {
				return err
			}
			if last.Size() == 0 {
				layout = layout[:len(layout)-1]
			}
		}
		if _, err := to.WriteAt(buffer[:end-start], int64(start)); err != nil {
			return err
		}
		if err := old.Truncate(int64(start)); err != nil {
			return err
		}
		end = start
	}
	return nil
}
