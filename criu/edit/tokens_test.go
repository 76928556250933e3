package edit

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

func TestWholeTokensAreReplaced(t *testing.T) {
	const token = "header.claims-of-the-source.0123456789abcdefghijklmnopqrstuvwxyz"
	heap := heapPages(0, 2*image.ScanBlock/image.PageSize)
	memory := make([]byte, heap.Size())
	// One lies across two blocks of the scan. The last two have been overwritten in part, and hold other data now.
	whole := []int{0, 1000, image.ScanBlock - len(token) + 5, len(memory) - len(token)}
	for _, at := range whole {
		copy(memory[at:], token)
	}
	copy(memory[2000:], "HEADER"+token[6:])
	copy(memory[3000:], token[:len(token)-1])

	dir, to := craftedDump(t)
	pages, err := os.Open(putFile(t, t.TempDir(), "pages", string(memory)))
	check(t, err)
	defer pages.Close()
	check(t, image.ReadMemory(dir, func(processes []*image.Memory) error {
		p := processes[0]
		p.MM.Vmas = append(p.MM.Vmas[:0], craftedArea(heap, image.VMAAnonPrivate, 0))
		p.MM.Vmas[0].Prot = new(uint32(unix.PROT_READ | unix.PROT_WRITE))
		return p.Write(dir, image.Runs{{heap, pages, 0}})
	}))

	held, err := NoteTokens(t.Context(), dir, to.Locate, map[string]string{"/read": token, "/unread": strings.ToUpper(token)})
	check(t, err)
	if !maps.Equal(held, map[string]int{"/read": len(token)}) {
		t.Errorf("found %v", held)
	}
	if notes, err := os.ReadFile(filepath.Join(dir, tokensFile)); err != nil || strings.Contains(string(notes), "claims") {
		t.Errorf("the notes are %s, %v", notes, err)
	}
	own := strings.Replace(token, "source", "clone.", 1)
	patches, err := TokenPatches(dir, map[string]string{"/read": own})
	check(t, err)
	var patched []int
	for _, patch := range patches {
		if string(patch.Data) == own {
			patched = append(patched, int(patch.Addr-heap.Start))
		}
	}
	if !slices.Equal(patched, whole) {
		t.Errorf("patched %v, want %v", patched, whole)
	}
	if patches, err := TokenPatches(dir, map[string]string{"/read": own + "longer"}); err != nil || len(patches) > 0 {
		t.Errorf("a longer token gives %v, %v", patches, err)
	}
}
