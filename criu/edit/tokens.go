package edit

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// tokensFile lies beside the images, and so travels with them.
const tokensFile = "tokens.json"

const (
	// anchorSize is how much of a token's end is searched for. That is its signature, which nothing else shares.
	anchorSize = 32
	// maxAnchors is far above the copies that a process leaves of a token, even with a thousand requests in its heap.
	maxAnchors = 50_000
)

// tokenCopy is a place where a process has a whole token.
type tokenCopy struct {
	Name string `json:"name"`
	Size int    `json:"size"`
	PID  uint32 `json:"pid"`
	Addr uint64 `json:"addr"`
}

// A tokenSearch finds where the processes of a dump have each of the tokens.
type tokenSearch struct {
	tokens  []soughtToken
	anchors int
	copies  []tokenCopy
}

type soughtToken struct {
	name, text string
	// words has the token's bytes from each offset, a word at a time.
	words map[uint64]bool
}

func newTokenSearch(tokens map[string]string) (s tokenSearch) {
	for name, text := range tokens {
		token := soughtToken{name, text, map[uint64]bool{}}
		for rest := []byte(text); len(rest) >= image.WordSize; rest = rest[1:] {
			token.words[binary.NativeEndian.Uint64(rest)] = true
		}
		s.tokens = append(s.tokens, token)
	}
	return s
}

// mayEndIn looks at words that are so far apart that each copy covers one. That spares most blocks the search.
func (t soughtToken) mayEndIn(block []byte) bool {
	stride := len(t.text) - image.WordSize + 1
	if stride < 1 {
		return true
	}
	for at := 0; at+image.WordSize <= len(block); at += stride {
		if t.words[binary.NativeEndian.Uint64(block[at:])] {
			return true
		}
	}
	return false
}

func (s *tokenSearch) visit(p *image.Process, addr uint64, block []byte) {
	// An anchor may begin in the block before.
	const overlap = anchorSize - 1
	seam := make([]byte, 2*overlap)
	hasSeam := p.Read(addr-overlap, seam)
	for _, token := range s.tokens {
		if hasSeam {
			s.find(token, p, addr-overlap, seam)
		}
		if token.mayEndIn(block) {
			s.find(token, p, addr, block)
		}
	}
}

func (s *tokenSearch) find(token soughtToken, p *image.Process, addr uint64, memory []byte) {
	size := len(token.text)
	anchor := []byte(token.text[max(0, size-anchorSize):])
	for end := 0; s.anchors <= maxAnchors; s.anchors++ {
		at := bytes.Index(memory[end:], anchor)
		if at < 0 {
			break
		}
		end += at + len(anchor)
		start := addr + uint64(end) - uint64(size)
		whole := make([]byte, size)
		if p.Read(start, whole) && string(whole) == token.text && p.Patchable(start, uint64(size)) {
			s.copies = append(s.copies, tokenCopy{Name: token.name, Size: size, PID: p.PID, Addr: start})
		}
	}
}

// write records the copies in dir, and returns the sizes of the tokens that have any.
func (s *tokenSearch) write(dir string) (map[string]int, error) {
	if s.anchors > maxAnchors {
		return nil, criu.Refuse("it has over %d copies of its service account's token in memory; list that volume in ignoreVolumes",
			maxAnchors)
	}
	if len(s.copies) == 0 {
		return nil, nil
	}
	sizes := map[string]int{}
	for _, found := range s.copies {
		sizes[found.Name] = found.Size
	}
	data, err := json.Marshal(s.copies)
	if err != nil {
		return nil, err
	}
	return sizes, os.WriteFile(filepath.Join(dir, tokensFile), data, 0o600)
}

// TokenPatches puts tokens in the places that [WriteNotes] found. It passes over one that is missing or has another size.
func TokenPatches(dir string, tokens map[string]string) ([]image.Patch, error) {
	data, err := os.ReadFile(filepath.Join(dir, tokensFile))
	if err != nil {
		return nil, err
	}
	var copies []tokenCopy
	if err := json.Unmarshal(data, &copies); err != nil {
		return nil, fmt.Errorf("decode %s: %w", tokensFile, err)
	}
	var patches []image.Patch
	for _, found := range copies {
		token := tokens[found.Name]
		if len(token) == found.Size {
			patches = append(patches, image.Patch{PID: found.PID, Addr: found.Addr, Data: []byte(token)})
		}
	}
	return patches, nil
}
