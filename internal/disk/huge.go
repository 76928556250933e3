package disk

import (
	"io"
	"os"
)

// HugePage is the size of a transparent huge page. The page cache takes one only for a write that covers it whole.
const HugePage = 2 << 20

// Fill copies size bytes to an offset in f, in writes that end at huge pages.
func Fill(f *os.File, offset, size int64, from io.Reader) error {
	buffer := make([]byte, min(size, HugePage))
	for end := offset + size; offset < end; {
		block := buffer[:min(end-offset, HugePage-offset%HugePage)]
		if _, err := io.ReadFull(from, block); err != nil {
			return err
		}
		if _, err := f.WriteAt(block, offset); err != nil {
			return err
		}
		offset += int64(len(block))
	}
	return nil
}
