package edit

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

func TestWholeTokensAreReplaced(t *testing.T) {
	const token = "header.claims-of-the-source.0123456789abcdefghijklmnopqrstuvwxyz"
	heap := imagetest.Pages(0, 2*image.ScanBlock/image.PageSize)
	memory := make([]byte, heap.Size())
	// One lies across two blocks of the scan. The last two have been overwritten in part, and hold other data now.
	whole := []int{0, 1000, image.ScanBlock - len(token) + 5, len(memory) - len(token)}
	for _, at := range whole {
		copy(memory[at:], token)
	}
	copy(memory[2000:], "HEADER"+token[6:])
	copy(memory[3000:], token[:len(token)-1])

	space := imagetest.MM(imagetest.Area(heap, image.VMAAnonPrivate, 0))
	dir := imagetest.Dump{MM: space, Dumped: []image.Range{heap}, Content: memory}.Write(t)
	tokens := map[string]string{"/read": token, "/unread": strings.ToUpper(token)}
	held, err := WriteNotes(t.Context(), dir, Source{Locate: image.InRoot(dir), Tokens: tokens})
	imagetest.Must(t, err)
	if !maps.Equal(held, map[string]int{"/read": len(token)}) {
		t.Errorf("found %v", held)
	}
	if notes, err := os.ReadFile(filepath.Join(dir, tokensFile)); err != nil || strings.Contains(string(notes), "claims") {
		t.Errorf("the notes are %s, %v", notes, err)
	}
	own := strings.Replace(token, "source", "clone.", 1)
	patches, err := TokenPatches(dir, map[string]string{"/read": own})
	imagetest.Must(t, err)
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

func TestNoCopyOfATokenSlipsBetweenTheSamples(t *testing.T) {
	for _, size := range []int{7, 8, 9, 40, 999} {
		text := strings.Repeat("abcdefghijk", 100)[:size]
		token := newTokenSearch(map[string]string{"": text}).tokens[0]
		// It may begin in the block before, as long as its anchor does not.
		for end := min(size, anchorSize); end <= int(image.PageSize); end++ {
			memory := make([]byte, size+int(image.PageSize))
			copy(memory[end:], text)
			if !token.mayEndIn(memory[size:]) {
				t.Fatalf("a token of %d bytes that ends at %d is passed over", size, end)
			}
		}
	}
}
