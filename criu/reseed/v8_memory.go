package reseed

// A walk of V8's heap reads millions of words, most of them close to an earlier one.
const (
	v8PageSize    = 4 << 10
	v8CachedPages = 1 << 11
)

type v8Page struct {
	addr    uint64
	content record
}

// The work for one process is bounded, to some seconds. Past that, all memory is unreadable, which ends every walk.
const (
	maxV8Work      = 1 << 26
	v8WorkPerRead  = 16
	v8BytesPerWork = 64
)

func (v *v8) exhausted() bool { return v.work > maxV8Work }

// record is the process's, within the limit. It may be a part of the cache, and must not be changed.
func (v *v8) record(addr uint64, size int) record {
	if v.exhausted() {
		return nil
	}
	v.work += 1 + size/v8BytesPerWork
	offset := int(addr % v8PageSize)
	if offset+size > v8PageSize {
		v.work += v8WorkPerRead
		return v.process.record(addr, size)
	}
	start := addr - uint64(offset)
	page := &v.pages[start/v8PageSize%v8CachedPages]
	if page.content == nil || page.addr != start {
		if !v.mapped(start) {
			return nil
		}
		v.work += v8WorkPerRead
		*page = v8Page{start, v.process.record(start, v8PageSize)}
	}
	if page.content == nil {
		return nil
	}
	return page.content[offset : offset+size : offset+size]
}

func (v *v8) word(addr uint64) uint64 { return v.record(addr, wordSize).word(0) }
