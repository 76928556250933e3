package edit

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/checkpoint-restore/go-criu/v8/crit"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/mm"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pagemap"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pstree"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func craftedArea(s image.Range, status, flags uint32) *vma.VmaEntry {
	return &vma.VmaEntry{
		Start: &s.Start, End: &s.End, Status: new(status | image.VMARegular), Flags: &flags,
		Pgoff: new(uint64(0)), Shmid: new(uint64(1)), Prot: new(uint32(unix.PROT_READ)), Fd: new(int64(-1)),
	}
}

// craftedDump has one process. Pages 0 to 7 are anonymous, 8 and 9 are of /lib, 10 and 11 are huge, and 12 is shared.
// Pages 0 to 3, 10 and 11 are dumped, and filled with 'a', 'b' and so on.
func craftedDump(t *testing.T) (dir string, to Destination) {
	t.Helper()
	dir = t.TempDir()
	var content []byte
	for _, fill := range []byte("abcdef") {
		content = append(content, bytes.Repeat([]byte{fill}, int(image.PageSize))...)
	}
	pages, err := os.Open(putFile(t, t.TempDir(), "pages", string(content)))
	check(t, err)
	defer pages.Close()
	zero, one := new(uint64), new(uint32(1))
	p := &image.Memory{PID: 1, PagesID: 1, MM: &mm.MmEntry{
		MmStartCode: zero, MmEndCode: zero, MmStartData: zero, MmEndData: zero, MmStartStack: zero, MmStartBrk: zero, MmBrk: zero,
		MmArgStart: zero, MmArgEnd: zero, MmEnvStart: zero, MmEnvEnd: zero, ExeFileId: one,
		Vmas: []*vma.VmaEntry{
			craftedArea(heapPages(0, 8), image.VMAAnonPrivate, 0),
			craftedArea(heapPages(8, 10), image.VMAFilePrivate, 0),
			craftedArea(heapPages(10, 12), image.VMAAnonPrivate, unix.MAP_HUGETLB),
			craftedArea(heapPages(12, 13), image.VMAFileShared, 0),
		},
	}}
	check(t, p.Write(dir, image.Runs{{heapPages(0, 4), pages, 0}, {heapPages(10, 12), pages, 4 * image.PageSize}}))
	check(t, image.WriteFiles(dir, []*fdinfo.FileEntry{regularEntry(1, "/lib")}))
	tree := &pstree.PstreeEntry{Pid: one, Ppid: new(uint32), Pgid: one, Sid: one}
	check(t, image.WriteEntries(filepath.Join(dir, "pstree.img"), "PSTREE", tree))
	root := t.TempDir()
	putFile(t, root, "lib", strings.Repeat("x", int(image.PageSize))+"yy")
	to.Locate = func(path string) (string, string, error) { return root, path, nil }
	return dir, to
}

func TestPatchesGoInAnIncrementalDump(t *testing.T) {
	dir, to := craftedDump(t)
	stored := filepath.Join(t.TempDir(), "pages-1.img")
	check(t, os.Link(filepath.Join(dir, "pages-1.img"), stored))
	before, err := os.ReadFile(stored)
	check(t, err)
	to.Patches = []image.Patch{
		{1, heapPages(2, 3).Start - 1, []byte("12")}, // across two dumped pages
		{1, heapPages(6, 7).Start + 1, []byte("3")},  // never written
		{1, heapPages(9, 10).Start + 1, []byte("4")}, // in the file's last page
		{1, heapPages(11, 12).Start, []byte("5")},
	}
	_, err = Fit(dir, to)
	check(t, err)

	img, err := image.Decode(filepath.Join(dir, "pagemap-1.img"), &pagemap.PagemapHead{})
	check(t, err)
	var entries []string
	for _, entry := range img.Entries[1:] {
		e := entry.Message.(*pagemap.PagemapEntry)
		first := (e.GetVaddr() - heapPages(0, 0).Start) / image.PageSize
		entries = append(entries, fmt.Sprintf("%d+%d %t", first, e.GetNrPages(), e.GetFlags() == uint32(crit.PagemapParent)))
	}
	want := []string{"0+1 true", "1+1 false", "2+1 false", "3+1 true", "6+1 false", "9+1 false", "10+1 false", "11+1 false"}
	if !slices.Equal(entries, want) {
		t.Errorf("pagemap = %q, want %q", entries, want)
	}
	rest := func(fill string, used int) string { return strings.Repeat(fill, int(image.PageSize)-used) }
	wantPages := rest("b", 1) + "12" + rest("c", 1) + "\x003" + rest("\x00", 2) + "y4" + rest("\x00", 2) + rest("e", 0) + "5" + rest("f", 1)
	if got, err := os.ReadFile(filepath.Join(dir, "pages-1.img")); err != nil || string(got) != wantPages {
		t.Errorf("the patched pages differ (%v)", err)
	}
	for _, path := range []string{stored, filepath.Join(dir, parentDir, "pages-1.img")} {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, before) {
			t.Errorf("%s has changed (%v)", path, err)
		}
	}
}

func TestPatchOutsidePrivateMemoryFails(t *testing.T) {
	for name, patch := range map[string]image.Patch{
		"shared":      {1, heapPages(12, 13).Start, []byte{1}},
		"unmapped":    {1, heapPages(0, 1).Start - 1, []byte{1, 2}},
		"wrapping":    {1, 1<<64 - 1, []byte{1, 2}},
		"unknown PID": {2, heapPages(0, 1).Start, []byte{1}},
	} {
		dir, to := craftedDump(t)
		to.Patches = []image.Patch{patch}
		if _, err := Fit(dir, to); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func putFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func heapPages(first, end uint64) image.Range {
	const base = 1 << 40
	return image.Range{Start: base + first*image.PageSize, End: base + end*image.PageSize}
}
