package kernel

import (
	"fmt"
	"strings"
	"testing"
)

func TestUnwrittenPagesAreCountedOnce(t *testing.T) {
	// entry is one of smaps, with its sizes in MiB.
	entry := func(path string, inode, offset, size, written int) string {
		return fmt.Sprintf("7f0000000000-%x rw-p %08x fe:00 %d      %s\nSize: %d kB\nAnonymous: %d kB\nSwap: 0 kB\nVmFlags: rd wr\n",
			0x7f0000000000+size<<20, offset<<20, inode, path, size<<10, written<<10)
	}
	const pages = "/.rekindle/pages-1.img"
	for name, tc := range map[string]struct {
		smaps string
		want  int64
	}{
		"other memory":       {entry("/usr/lib/libc.so.6", 7, 0, 2, 1) + entry("", 0, 0, 9, 9), 0},
		"partly written":     {entry(pages, 1, 0, 100, 30) + entry("[heap]", 0, 0, 9, 9), 70},
		"side by side":       {entry(pages, 1, 0, 10, 0) + entry(pages, 1, 10, 10, 5), 15},
		"two files":          {entry(pages, 1, 0, 10, 0) + entry("/.rekindle/pages-2.img", 2, 0, 10, 0), 20},
		"forked workers":     {entry(pages, 1, 0, 100, 0) + entry(pages, 1, 0, 40, 0) + entry(pages, 1, 50, 50, 10), 100},
		"written by each":    {entry(pages, 1, 0, 100, 100) + entry(pages, 1, 0, 100, 100), 0},
		"written by one":     {entry(pages, 1, 0, 100, 100) + entry(pages, 1, 0, 100, 0), 100},
		"a removed snapshot": {entry(pages+" (deleted)", 1, 0, 10, 0), 10},
	} {
		mappings, err := parseMappings(t.Context(), strings.NewReader(tc.smaps), "/.rekindle")
		if got := unwritten(mappings) >> 20; err != nil || got != tc.want {
			t.Errorf("%s: got %d MiB (%v), want %d", name, got, err, tc.want)
		}
	}
}
