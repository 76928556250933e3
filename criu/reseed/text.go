package reseed

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// A library that is linked into a stripped program is known only by its strings. One reading
// of a module's constants looks for all of these.
const (
	textOpenSSL    = "OpenSSL "
	textLibreSSL   = "LibreSSL"
	textBoringSSL  = "fipsmodule"
	textRustThread = "rngs/thread.rs"
	textV8         = "v8::Isolate::Dispose()"
)

const (
	// maxConstants is for all files of a dump. CUDA's libraries have a few GiB.
	maxConstants = 16 << 30
	// These two are far above what a linker writes.
	maxTexts           = 1 << 12
	maxSearchedSection = 1 << 30

	textContext = 64
	textBlock   = 256 << 10
)

// A text is one place where a file has a wanted string. after starts with the string.
type text struct {
	offset        uint64
	before, after []byte
}

// texts are the places of each wanted string.
type texts map[string][]text

// search adds the places that start within a range of the file.
func (t texts) search(f io.ReaderAt, r image.Range, wanted ...string) error {
	buffer := make([]byte, textContext+textBlock+textContext)
	for offset := r.Start; offset < r.End; offset += textBlock {
		lead := min(offset, textContext)
		end := lead + min(textBlock, r.End-offset)
		n, err := f.ReadAt(buffer[:end+textContext], int64(offset-lead))
		if uint64(n) < end {
			return err
		}
		for _, w := range wanted {
			t.collect(w, buffer[:n], offset-lead, int(lead), int(end))
		}
	}
	return nil
}

// collect adds the places that start in block[from:to]. offset is the block's in its file.
func (t texts) collect(wanted string, block []byte, offset uint64, from, to int) {
	for at := from; len(t[wanted]) < maxTexts; at++ {
		skipped := bytes.Index(block[at:], []byte(wanted))
		at += skipped
		if skipped < 0 || at >= to {
			return
		}
		before := bytes.Clone(block[max(0, at-textContext):at])
		after := bytes.Clone(block[at:min(len(block), at+textContext)])
		t[wanted] = append(t[wanted], text{offset + uint64(at), before, after})
	}
}

// constants returns where the file has its read-only data, by offset.
func (o *objectFile) constants() []image.Range {
	if _, ok := o.sections[".rodata"]; ok {
		return []image.Range{o.offsetsOf(".rodata")}
	}
	var ranges []image.Range
	for _, s := range o.segments {
		if !s.is(elf.PF_W) {
			ranges = append(ranges, image.Range{Start: s.Off, End: s.Off + s.Filesz})
		}
	}
	return ranges
}

func (o *objectFile) readTexts(f io.ReaderAt) error {
	o.texts = texts{}
	for _, r := range o.constants() {
		if r.Size() > maxConstants-o.cache.constantBytes {
			return errors.New("it is too large")
		}
		o.cache.constantBytes += r.Size()
		if err := o.texts.search(f, r, textOpenSSL, textLibreSSL, textBoringSSL, textRustThread, textV8); err != nil {
			return err
		}
	}
	return nil
}

// mentions reports whether the module's constants have the wanted string as the start of a longer one.
func (m *module) mentions(wanted, longer string) bool {
	return slices.ContainsFunc(m.texts[wanted], func(t text) bool { return bytes.HasPrefix(t.after, []byte(longer)) })
}

// findInFile returns the places in the process at which the module's file has some bytes in a section.
func (m *module) findInFile(section, wanted string) (addrs []uint64) {
	f, err := m.process.Open(m.path)
	if err != nil {
		return nil // loadModules has reported it
	}
	defer f.Close()
	loaded, ok := m.section(section)
	if !ok {
		return nil
	}
	r := m.offsetsOf(section)
	r.End = r.Start + min(r.Size(), maxSearchedSection)
	found := texts{}
	_ = found.search(f, r, wanted) // what was found before the file ended is still good
	for _, t := range found[wanted] {
		addrs = append(addrs, loaded.Start+t.offset-r.Start)
	}
	return addrs
}
