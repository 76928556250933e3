package registry

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// A piece is the part of a file that lies in one chunk.
type piece struct {
	file         snapshot.File
	offset, size int64
}

// cut divides files, laid end to end, into chunks.
func cut(files []snapshot.File, chunkBytes int64) (chunks [][]piece) {
	var room int64
	for _, file := range files {
		for offset := int64(0); offset < file.Size; {
			if room == 0 {
				chunks, room = append(chunks, nil), chunkBytes
			}
			size := min(room, file.Size-offset)
			chunks[len(chunks)-1] = append(chunks[len(chunks)-1], piece{file, offset, size})
			offset, room = offset+size, room-size
		}
	}
	return chunks
}

const copyBufferBytes = 256 << 10

func (p piece) read(dir store.Dir, to io.Writer, buffer []byte) error {
	f, err := os.Open(dir.Path(p.file))
	if err != nil {
		return err
	}
	defer f.Close()
	return copyExactly(to, io.NewSectionReader(f, p.offset, p.size), p.size, buffer)
}

func (p piece) write(dir store.Dir, from io.Reader, buffer []byte) error {
	f, err := os.OpenFile(dir.Path(p.file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	err = copyExactly(io.NewOffsetWriter(f, p.offset), from, p.size, buffer)
	// The disk works beside the download, so that the commit has little left to wait for.
	_ = unix.SyncFileRange(int(f.Fd()), p.offset, p.size, unix.SYNC_FILE_RANGE_WRITE)
	return errors.Join(err, f.Close())
}

func copyExactly(to io.Writer, from io.Reader, size int64, buffer []byte) error {
	copied, err := io.CopyBuffer(struct{ io.Writer }{to}, io.LimitReader(from, size), buffer)
	if err == nil && copied < size {
		err = errors.New("it is shorter than it declares")
	}
	return err
}
