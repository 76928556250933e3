package files

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	layoutRecord = "REKINDLE.layout"
	// maxExtents keeps the record within what a tar header can hold. Later holes are stored as zeros.
	maxExtents = 8192
)

// layout says where a file's stored bytes go.
type layout struct {
	Size    int64    `json:"size"`
	Extents []extent `json:"extents"`
}

type extent struct {
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
}

func (l layout) stored() (bytes int64) {
	for _, e := range l.Extents {
		bytes += e.Length
	}
	return bytes
}

func findLayout(f *os.File, size int64) (layout, error) {
	l := layout{Size: size}
	for offset := int64(0); offset < size; {
		data, err := f.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || data >= size {
			break
		} else if err != nil {
			return l, err
		}
		if offset, err = f.Seek(data, unix.SEEK_HOLE); err != nil {
			return l, err
		}
		if offset > size || len(l.Extents) == maxExtents-1 {
			offset = size
		}
		l.Extents = append(l.Extents, extent{data, offset - data})
	}
	return l, nil
}

func (l layout) record(h *tar.Header) error {
	if h.Size = l.stored(); h.Size == l.Size {
		return nil
	}
	encoded, err := json.Marshal(l)
	h.PAXRecords[layoutRecord] = string(encoded)
	return err
}

// writeContent puts an entry's bytes where they belong in an empty file.
func writeContent(f *os.File, h *tar.Header, content io.Reader) error {
	encoded, sparse := h.PAXRecords[layoutRecord]
	if !sparse {
		_, err := io.Copy(f, content)
		return err
	}
	var l layout
	if err := json.Unmarshal([]byte(encoded), &l); err != nil {
		return fmt.Errorf("read the list of holes: %w", err)
	}
	for _, e := range l.Extents {
		if _, err := io.CopyN(io.NewOffsetWriter(f, e.Offset), content, e.Length); err != nil {
			return err
		}
	}
	return f.Truncate(l.Size)
}
