package pageout

import (
	"encoding/binary"
	"os"
)

// A pagemap tells what a process has at each address.
type pagemap struct{ *os.File }

func (p *process) openPagemap() (pagemap, error) {
	file, err := os.Open(p.thread.Path("pagemap"))
	return pagemap{file}, err
}

// read returns the pages that no file and no other process has, and those that have no content of their own.
func (m pagemap) read(b *block, pages run) (own, blank pageSet, err error) {
	const entrySize, present, swapped, ofFile, exclusive = 8, 1 << 63, 1 << 62, 1 << 61, 1 << 56
	var entries [blockPages * entrySize]byte
	offset := int64(b.addr(pages.from) / pageSize * entrySize)
	if _, err := m.ReadAt(entries[pages.from*entrySize:pages.to*entrySize], offset); err != nil {
		return own, blank, err
	}
	for page := pages.from; page < pages.to; page++ {
		entry := binary.NativeEndian.Uint64(entries[page*entrySize:])
		if entry&(present|ofFile|exclusive) == present|exclusive {
			own.add(run{page, page + 1})
		} else if entry&(present|swapped) == 0 || entry&ofFile != 0 {
			blank.add(run{page, page + 1})
		}
	}
	return own, blank, nil
}
