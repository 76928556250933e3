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
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pagemap"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

// craftedDump has one process. Pages 0 to 7 are anonymous, 8 and 9 are of /lib, 10 and 11 are huge, and 12 is shared.
// Pages 0 to 3, 10 and 11 are dumped, and filled with 'a', 'b' and so on.
func craftedDump(t *testing.T) (dir string, to Destination) {
	t.Helper()
	var content []byte
	for _, fill := range []byte("abcdef") {
		content = append(content, bytes.Repeat([]byte{fill}, int(image.PageSize))...)
	}
	dir = imagetest.Dump{
		Files: []*fdinfo.FileEntry{imagetest.File(1, "/lib")},
		MM: imagetest.MM(
			imagetest.Area(imagetest.Pages(0, 8), image.VMAAnonPrivate, 0),
			imagetest.Area(imagetest.Pages(8, 10), image.VMAFilePrivate, 0),
			imagetest.Area(imagetest.Pages(10, 12), image.VMAAnonPrivate, unix.MAP_HUGETLB),
			imagetest.Area(imagetest.Pages(12, 13), image.VMAFileShared, 0),
		),
		Dumped:  []image.Range{imagetest.Pages(0, 4), imagetest.Pages(10, 12)},
		Content: content,
	}.Write(t)
	root := t.TempDir()
	imagetest.PutFile(t, root, "lib", strings.Repeat("x", int(image.PageSize))+"yy")
	to.Locate = image.InRoot(root)
	return dir, to
}

func TestPatchesGoInAnIncrementalDump(t *testing.T) {
	dir, to := craftedDump(t)
	stored := filepath.Join(t.TempDir(), "pages-1.img")
	imagetest.Must(t, os.Link(filepath.Join(dir, "pages-1.img"), stored))
	before, err := os.ReadFile(stored)
	imagetest.Must(t, err)
	to.Patches = []image.Patch{
		{PID: 1, Addr: imagetest.Pages(2, 3).Start - 1, Data: []byte("12")}, // across two dumped pages
		{PID: 1, Addr: imagetest.Pages(6, 7).Start + 1, Data: []byte("3")},  // never written
		{PID: 1, Addr: imagetest.Pages(9, 10).Start + 1, Data: []byte("4")}, // in the file's last page
		{PID: 1, Addr: imagetest.Pages(11, 12).Start, Data: []byte("5")},
	}
	_, err = Fit(dir, to)
	imagetest.Must(t, err)

	img, err := image.Decode(filepath.Join(dir, "pagemap-1.img"), &pagemap.PagemapHead{})
	imagetest.Must(t, err)
	var entries []string
	for _, entry := range img.Entries[1:] {
		e := entry.Message.(*pagemap.PagemapEntry)
		first := (e.GetVaddr() - imagetest.Pages(0, 0).Start) / image.PageSize
		entries = append(entries, fmt.Sprintf("%d+%d %t", first, e.GetNrPages(), e.GetFlags() == uint32(crit.PagemapParent)))
	}
	want := []string{"0+1 true", "1+1 false", "2+1 false", "3+1 true", "6+1 false", "9+1 false", "10+1 false", "11+1 false"}
	if !slices.Equal(entries, want) {
		t.Errorf("pagemap = %q, want %q", entries, want)
	}
	rest := func(fill string, used int) string { return strings.Repeat(fill, int(image.PageSize)-used) }
	wantPages := rest("b", 1) + "12" + rest("c", 1) + "\x003" + rest("\x00", 2) + "y4" + rest("\x00", 2) +
		rest("e", 0) + "5" + rest("f", 1)
	if got, err := os.ReadFile(filepath.Join(dir, "pages-1.img")); err != nil || string(got) != wantPages {
		t.Errorf("the patched pages differ (%v)", err)
	}
	for _, path := range []string{stored, filepath.Join(dir, "parent", "pages-1.img")} {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, before) {
			t.Errorf("%s has changed (%v)", path, err)
		}
	}
}

func TestPatchOutsidePrivateMemoryFails(t *testing.T) {
	for name, patch := range map[string]image.Patch{
		"shared":      {PID: 1, Addr: imagetest.Pages(12, 13).Start, Data: []byte{1}},
		"unmapped":    {PID: 1, Addr: imagetest.Pages(0, 1).Start - 1, Data: []byte{1, 2}},
		"wrapping":    {PID: 1, Addr: 1<<64 - 1, Data: []byte{1, 2}},
		"unknown PID": {PID: 2, Addr: imagetest.Pages(0, 1).Start, Data: []byte{1}},
	} {
		dir, to := craftedDump(t)
		to.Patches = []image.Patch{patch}
		if _, err := Fit(dir, to); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
