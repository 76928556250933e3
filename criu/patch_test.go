package criu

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
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func craftedArea(s span, status, flags uint32) *vma.VmaEntry {
	return &vma.VmaEntry{
		Start: &s.start, End: &s.end, Status: new(status | vmaRegular), Flags: &flags,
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
		content = append(content, bytes.Repeat([]byte{fill}, int(pageSize))...)
	}
	pages, err := os.Open(putFile(t, t.TempDir(), "pages", string(content)))
	check(t, err)
	defer pages.Close()
	zero, one := new(uint64), new(uint32(1))
	p := &process{pid: 1, pagesID: 1, mm: &mm.MmEntry{
		MmStartCode: zero, MmEndCode: zero, MmStartData: zero, MmEndData: zero, MmStartStack: zero, MmStartBrk: zero, MmBrk: zero,
		MmArgStart: zero, MmArgEnd: zero, MmEnvStart: zero, MmEnvEnd: zero, ExeFileId: one,
		Vmas: []*vma.VmaEntry{
			craftedArea(heapPages(0, 8), vmaAnonPrivate, 0),
			craftedArea(heapPages(8, 10), vmaFilePrivate, 0),
			craftedArea(heapPages(10, 12), vmaAnonPrivate, unix.MAP_HUGETLB),
			craftedArea(heapPages(12, 13), vmaFileShared, 0),
		},
	}}
	check(t, p.write(dir, runs{{heapPages(0, 4), pages, 0}, {heapPages(10, 12), pages, 4 * pageSize}}))
	check(t, writeFiles(dir, []*fdinfo.FileEntry{regularEntry(1, "/lib")}))
	tree := &pstree.PstreeEntry{Pid: one, Ppid: new(uint32), Pgid: one, Sid: one}
	check(t, writeEntries(filepath.Join(dir, "pstree.img"), "PSTREE", tree))
	root := t.TempDir()
	putFile(t, root, "lib", strings.Repeat("x", int(pageSize))+"yy")
	to.Locate = func(path string) (string, string, error) { return root, path, nil }
	return dir, to
}

func TestPatchesGoInAnIncrementalDump(t *testing.T) {
	dir, to := craftedDump(t)
	stored := filepath.Join(t.TempDir(), "pages-1.img")
	check(t, os.Link(filepath.Join(dir, "pages-1.img"), stored))
	before, err := os.ReadFile(stored)
	check(t, err)
	to.Patches = []Patch{
		{1, heapPages(2, 3).start - 1, []byte("12")}, // across two dumped pages
		{1, heapPages(6, 7).start + 1, []byte("3")},  // never written
		{1, heapPages(9, 10).start + 1, []byte("4")}, // in the file's last page
		{1, heapPages(11, 12).start, []byte("5")},
	}
	_, err = Fit(dir, to)
	check(t, err)

	img, err := decode(filepath.Join(dir, "pagemap-1.img"), &pagemap.PagemapHead{})
	check(t, err)
	var entries []string
	for _, entry := range img.Entries[1:] {
		e := entry.Message.(*pagemap.PagemapEntry)
		first := (e.GetVaddr() - heapPages(0, 0).start) / pageSize
		entries = append(entries, fmt.Sprintf("%d+%d %t", first, e.GetNrPages(), e.GetFlags() == uint32(crit.PagemapParent)))
	}
	want := []string{"0+1 true", "1+1 false", "2+1 false", "3+1 true", "6+1 false", "9+1 false", "10+1 false", "11+1 false"}
	if !slices.Equal(entries, want) {
		t.Errorf("pagemap = %q, want %q", entries, want)
	}
	rest := func(fill string, used int) string { return strings.Repeat(fill, int(pageSize)-used) }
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
	for name, patch := range map[string]Patch{
		"shared":      {1, heapPages(12, 13).start, []byte{1}},
		"unmapped":    {1, heapPages(0, 1).start - 1, []byte{1, 2}},
		"wrapping":    {1, 1<<64 - 1, []byte{1, 2}},
		"unknown PID": {2, heapPages(0, 1).start, []byte{1}},
	} {
		dir, to := craftedDump(t)
		to.Patches = []Patch{patch}
		if _, err := Fit(dir, to); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
