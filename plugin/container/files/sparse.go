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

// openData opens a regular file for reading, and finds its holes.
func (n node) openData() (*os.File, layout, error) {
	f, err := os.Open(n.path())
	if err != nil {
		return nil, layout{}, err
	}
	l, err := findLayout(f, n.stat.Size)
	if err != nil {
		f.Close()
	}
	return f, l, err
}

func findLayout(f *os.File, size int64) (layout, error) {
	l := layout{Size: size}
	for offset := int64(0); offset < size; {
		data, err := f.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || data >= size {
			break
		}
		if err != nil {
			return l, err
		}
		offset, err = f.Seek(data, unix.SEEK_HOLE)
		if err != nil {
			return l, err
		}
		if offset > size || len(l.Extents) == maxExtents-1 {
			offset = size
		}
		l.Extents = append(l.Extents, extent{data, offset - data})
	}
	return l, nil
}

// stored returns how many of the file's bytes a tar holds, and their record, which is "" for a file without holes.
func (l layout) stored() (bytes int64, record string) {
	for _, e := range l.Extents {
		bytes += e.Length
	}
	if bytes == l.Size {
		return bytes, ""
	}
	encoded, _ := json.Marshal(l) // it holds only numbers
	return bytes, string(encoded)
}

// copyData writes the bytes that a tar holds of f.
func (l layout) copyData(w io.Writer, f *os.File) error {
	for _, e := range l.Extents {
		if _, err := io.CopyN(w, io.NewSectionReader(f, e.Offset, e.Length), e.Length); err != nil {
			return fmt.Errorf("it changed while it was read: %w", err)
		}
	}
	return nil
}

// writeFile opens path with flags that leave it empty, and gives it an entry's content.
func writeFile(path string, flags int, h *tar.Header, content io.Reader) error {
	f, err := os.OpenFile(path, os.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	err = writeContent(f, h, content)
	return errors.Join(err, f.Close())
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
