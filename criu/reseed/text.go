package reseed

import (
	"bytes"
	"errors"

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
	maxConstants  = 16 << 30
	maxTexts      = 1 << 12
	textContext   = 64
	constantBlock = 256 << 10
)

// A text is one place where a module has one of those strings. after starts with the string.
type text struct{ before, after []byte }

// texts returns the places of one of the strings above. findUnreadable reports a module that cannot be searched.
func (m *module) texts(wanted string) []text {
	texts, _ := m.searchConstants()
	return texts[wanted]
}

// mentions reports whether the wanted string is there as the start of a longer one.
func (m *module) mentions(wanted, longer string) bool {
	for _, t := range m.texts(wanted) {
		if bytes.HasPrefix(t.after, []byte(longer)) {
			return true
		}
	}
	return false
}

func (m *module) searchConstants() (map[string][]text, error) {
	file := m.file()
	if file.texts == nil && file.err == nil {
		file.texts = map[string][]text{}
		file.textsErr = file.readTexts(m.process)
	}
	return file.texts, errors.Join(file.err, file.textsErr)
}

// constants returns where the file has its read-only data, by offset.
func (o *objectFile) constants() []image.Range {
	rodata, hasSection := o.sections[".rodata"]
	var ranges []image.Range
	for _, s := range o.segments {
		switch {
		case !hasSection && !s.writable:
			ranges = append(ranges, image.Range{Start: s.offset, End: s.offset + s.fileSize})
		case hasSection && rodata.Start-s.addr < s.fileSize:
			return []image.Range{{Start: s.offset + rodata.Start - s.addr, End: s.offset + rodata.End - s.addr}}
		}
	}
	return ranges
}

func (o *objectFile) readTexts(p *image.Process) error {
	f, err := p.Open(o.path)
	if err != nil {
		return err
	}
	defer f.Close()
	buffer := make([]byte, textContext+constantBlock+textContext)
	for _, r := range o.constants() {
		if r.Size() > maxConstants-o.cache.constantBytes {
			return errors.New("it is too large")
		}
		o.cache.constantBytes += r.Size()
		for offset := r.Start; offset < r.End; offset += constantBlock {
			lead := min(offset, textContext)
			size := min(constantBlock, r.End-offset)
			n, err := f.ReadAt(buffer[:lead+size+textContext], int64(offset-lead))
			if uint64(n) < lead+size {
				return err
			}
			if found := o.collectTexts(buffer[:n], int(lead), int(lead+size)); !o.cache.take(found * (2*textContext + entryOverhead)) {
				return errTablesTooLarge
			}
		}
	}
	return nil
}

// collectTexts notes the strings that start in a part of the block, and counts them.
func (o *objectFile) collectTexts(block []byte, from, to int) (found uint64) {
	for _, wanted := range []string{textOpenSSL, textLibreSSL, textBoringSSL, textRustThread, textV8} {
		for at := from; len(o.texts[wanted]) < maxTexts; at++ {
			skipped := bytes.Index(block[at:], []byte(wanted))
			at += skipped
			if skipped < 0 || at >= to {
				break
			}
			before := bytes.Clone(block[max(0, at-textContext):at])
			after := bytes.Clone(block[at:min(len(block), at+textContext)])
			o.texts[wanted] = append(o.texts[wanted], text{before, after})
			found++
		}
	}
	return found
}

// findUnreadable reports the modules in which no finder could have seen its library.
func findUnreadable(p *process) {
	for _, m := range p.modules {
		// What is not ELF is code that the process has made, such as a compiler's cache.
		if _, err := m.searchConstants(); err != nil && !errors.Is(err, errNotELF) {
			p.report.incomplete = true
			p.unproven("%s, which cannot be examined (%v)", m.name(), err)
		}
	}
}
