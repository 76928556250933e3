package image

import (
	"errors"
	"io"
	"math"
	"os"
	"strconv"
)

// maxMappedFiles bounds the descriptors that stay open.
const maxMappedFiles = 64

// mappedFiles reads the files that a dump's processes map.
type mappedFiles struct {
	locate Locator
	// recent are the files that were read last. One that cannot be opened is nil.
	recent map[string]*os.File

	ghostImages map[string]string
	ghosts      map[string]*os.File
	ghostRoom   uint64
}

func newMappedFiles(locate Locator, ghostImages map[string]string) *mappedFiles {
	return &mappedFiles{
		locate:      locate,
		recent:      map[string]*os.File{},
		ghostImages: ghostImages,
		ghosts:      map[string]*os.File{},
		ghostRoom:   maxGhostsSize,
	}
}

// open returns nil if it cannot.
func (m *mappedFiles) open(path string) *os.File {
	image, deleted := m.ghostImages[path]
	if !deleted {
		f, _ := m.locate.Open(path) // nil says enough
		return f
	}
	content, tried := m.ghosts[path]
	if !tried && len(m.ghosts) < maxMappedFiles {
		content, _ = copyGhost(image, &m.ghostRoom) // nil says enough
		m.ghosts[path] = content
	}
	if content == nil {
		return nil
	}
	f, _ := os.Open("/proc/self/fd/" + strconv.Itoa(int(content.Fd())))
	return f
}

func (m *mappedFiles) read(path string, offset uint64, buf []byte) bool {
	if path == "" || offset > math.MaxInt64 {
		return false
	}
	f, tried := m.recent[path]
	if !tried {
		if len(m.recent) == maxMappedFiles {
			closeAll(m.recent)
		}
		f = m.open(path)
		m.recent[path] = f
	}
	if f == nil {
		return false
	}
	n, err := f.ReadAt(buf, int64(offset))
	if !errors.Is(err, io.EOF) {
		return err == nil
	}
	// The rest of a file's last page reads as zeros.
	clear(buf[n:])
	return uint64(len(buf)-n) < PageSize
}

func (m *mappedFiles) close() {
	closeAll(m.recent)
	closeAll(m.ghosts)
}

func closeAll(files map[string]*os.File) {
	for _, f := range files {
		f.Close()
	}
	clear(files)
}
