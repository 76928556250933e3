package reseed

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Limits on one dump. A Python process takes some ten places and 5 KiB.
const (
	maxPlaces    = 1 << 16
	maxSiteBytes = 16 << 20
	maxFileSize  = 64 << 20
)

// A site is one value that a clone gets, at one or more addresses. The value is Size random bytes, ANDed
// with And and then ORed with Or, each as far as it goes. A site with no Size has Or as its value.
type site struct {
	PID   uint32   `json:"pid"`
	Addrs []uint64 `json:"addrs"`
	Size  int      `json:"size,omitempty"`
	And   []byte   `json:"and,omitempty"`
	Or    []byte   `json:"or,omitempty"`
}

// fixed writes data at addr.
func fixed(addr uint64, data []byte) site { return site{Addrs: []uint64{addr}, Or: data} }

// fixed32 writes a 32-bit integer at addr.
func fixed32(addr uint64, value uint32) site { return fixed(addr, bytes32(value)) }

// fixed64 writes a 64-bit integer at addr.
func fixed64(addr, value uint64) site { return fixed(addr, bytes64(value)) }

// random writes size fresh bytes, the same at each address.
func random(size int, addrs ...uint64) site { return site{Addrs: addrs, Size: size} }

// masked clears the random bits that and lacks, and then sets those of or. Either may be short, or nil.
func (s site) masked(and, or []byte) site {
	s.And = and
	s.Or = or
	return s
}

func bytes32(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }
func bytes64(value uint64) []byte { return binary.NativeEndian.AppendUint64(nil, value) }

func (s site) length() int {
	if s.Size == 0 {
		return len(s.Or)
	}
	return s.Size
}

// value makes the site's value out of its share of fresh bytes.
func (s site) value(fresh []byte) []byte {
	if s.Size == 0 {
		return s.Or
	}
	for i, mask := range s.And {
		fresh[i] &= mask
	}
	for i, mask := range s.Or {
		fresh[i] |= mask
	}
	return fresh
}

// twins are sites, by the hash of the state that each replaces.
// Generators that are copies of each other share a site, and stay so.
type twins map[twinKey]site

type twinKey struct {
	hash [sha256.Size]byte
	// size keeps apart two kinds of generator whose states are equal.
	size int
}

func (t twins) add(state []byte, s site) {
	key := twinKey{sha256.Sum256(state), s.Size}
	s.Addrs = append(t[key].Addrs, s.Addrs...)
	t[key] = s
}

func (t twins) sites() []site { return slices.Collect(maps.Values(t)) }

// restoredSeed stands where a generator keeps its seed or the first word of its table. A capture of a clone goes by that.
const restoredSeed = 0x656c646e696b6572

// A tally checks sites, and holds them to the limits.
type tally struct{ places, bytes, fresh int }

func (t *tally) add(s site) error {
	length := s.length()
	if length <= 0 || length > maxSiteBytes || len(s.Addrs) == 0 || len(s.And) > s.Size || len(s.Or) > length {
		return errors.New("a generator whose description is malformed")
	}
	t.places += len(s.Addrs)
	t.bytes += len(s.Addrs) * length
	t.fresh += s.Size
	if t.places > maxPlaces || t.bytes > maxSiteBytes {
		return fmt.Errorf("more generators than fit in %d places and %d MiB", maxPlaces, maxSiteBytes>>20)
	}
	return nil
}

// ReadFindings reads what was kept of a search.
func ReadFindings(path string) (Findings, error) {
	f, err := os.Open(path)
	if err != nil {
		return Findings{}, err
	}
	defer f.Close()
	var found Findings
	if err := json.NewDecoder(io.LimitReader(f, maxFileSize)).Decode(&found); err != nil {
		return Findings{}, fmt.Errorf("decode %s: %w", filepath.Base(path), err)
	}
	return found, nil
}

// Patches returns what gives one clone generators of its own. Each call draws anew.
func (f Findings) Patches() ([]image.Patch, error) {
	var size tally
	for _, s := range f.Sites {
		if err := size.add(s); err != nil {
			return nil, fmt.Errorf("the snapshot has %w", err)
		}
	}
	fresh := make([]byte, size.fresh)
	_, _ = rand.Read(fresh) // it never returns an error
	patches := make([]image.Patch, 0, size.places)
	for _, s := range f.Sites {
		value := s.value(fresh[:s.Size:s.Size])
		fresh = fresh[s.Size:]
		for _, addr := range s.Addrs {
			patches = append(patches, image.Patch{PID: s.PID, Addr: addr, Data: value})
		}
	}
	return patches, nil
}
