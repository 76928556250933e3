package image

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"
)

// WordSize is that of a pointer, on both architectures.
const WordSize = 8

// PageSize is the node's.
var PageSize = uint64(os.Getpagesize())

// A Patch is bytes that a restored process finds at an address, in place of the dumped ones.
type Patch struct {
	PID  uint32
	Addr uint64
	Data []byte
}

// Read fills buf with what the process would read at addr: dumped pages, else the mapped file's bytes, else zeros.
// It reports false if any of them is unmapped, in shared anonymous memory or in a file that cannot be read.
func (p *Process) Read(addr uint64, buf []byte) bool {
	if addr > math.MaxUint64-uint64(len(buf)) || p.ended() != nil {
		return false
	}
	for len(buf) > 0 {
		n, ok := p.readPiece(addr, buf)
		if !ok {
			return false
		}
		addr += n
		buf = buf[n:]
	}
	return true
}

// readPiece reads as far as the bytes have one source.
func (p *Process) readPiece(addr uint64, buf []byte) (n uint64, ok bool) {
	area, ok := p.AreaAt(addr)
	if !ok {
		return 0, false
	}
	n = min(uint64(len(buf)), area.End-addr)
	next := p.Pages.from(addr)
	if len(next) > 0 && next[0].Contains(addr) {
		n = min(n, next[0].End-addr)
		return n, next[0].Read(addr, buf[:n]) == nil
	}
	if len(next) > 0 {
		n = min(n, next[0].Start-addr)
	}
	if area.Anonymous {
		clear(buf[:n])
		return n, true
	}
	return n, p.files.read(area, addr, buf[:n])
}

// Word returns the eight bytes at addr, or zero if they cannot be read.
func (p *Process) Word(addr uint64) uint64 {
	var buf [8]byte
	if !p.Read(addr, buf[:]) {
		return 0
	}
	return binary.NativeEndian.Uint64(buf[:])
}

// Uint32 returns the four bytes at addr, or zero if they cannot be read.
func (p *Process) Uint32(addr uint64) uint32 {
	var buf [4]byte
	if !p.Read(addr, buf[:]) {
		return 0
	}
	return binary.NativeEndian.Uint32(buf[:])
}

// CString returns the text at addr. It is empty if that cannot be read, or has no NUL in its first limit bytes.
func (p *Process) CString(addr uint64, limit int) string {
	var text []byte
	for len(text) < limit {
		piece := make([]byte, min(uint64(limit-len(text)), PageSize-addr%PageSize))
		if !p.Read(addr, piece) {
			return ""
		}
		part, _, ended := bytes.Cut(piece, []byte{0})
		text = append(text, part...)
		if ended {
			return string(text)
		}
		addr += uint64(len(piece))
	}
	return ""
}

// Dumped returns the parts of r whose pages are in the dump. The process has never written to the rest.
func (p *Process) Dumped(r Range) []Range {
	var ranges []Range
	for _, found := range p.Pages.Within(r) {
		ranges = append(ranges, found.Range)
	}
	return ranges
}

// ScanBlock fits a core's cache, so that several visitors cost one read from memory.
const ScanBlock = 256 << 10

// A Visitor looks at a block of memory, which is whole pages of one area. The bytes are valid only during the call.
type Visitor func(addr uint64, block []byte)

// Scan shows the visitors all dumped memory that is private and writable, by rising address. With none, it reads nothing.
//
// It reads the page file and does not map it, so a file that is cut short or unreadable gives an error and no SIGBUS.
func (p *Process) Scan(visitors ...Visitor) error { return p.scan(p.Pages, visitors) }

// ScanWritten is Scan without the pages that the process has inherited from an earlier dump.
func (p *Process) ScanWritten(visitors ...Visitor) error {
	return p.scan(slices.DeleteFunc(slices.Clone(p.Pages), func(r Run) bool { return r.File != p.pageFile }), visitors)
}

func (p *Process) scan(pages Runs, visitors []Visitor) error {
	if len(visitors) == 0 {
		return nil
	}
	buffer := make([]byte, ScanBlock)
	for _, area := range p.Areas {
		if !area.Private || !area.Writable() {
			continue
		}
		for _, r := range pages.Within(area.Range) {
			for addr := r.Start; addr < r.End; addr += ScanBlock {
				if err := p.ended(); err != nil {
					return err
				}
				block := buffer[:min(ScanBlock, r.End-addr)]
				if err := r.Read(addr, block); err != nil {
					return fmt.Errorf("read the memory of process %d at %#x: %w", p.PID, addr, err)
				}
				for _, visit := range visitors {
					visit(addr, block)
				}
			}
		}
	}
	return nil
}
