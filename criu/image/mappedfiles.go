package image

import (
	"errors"
	"io"
	"math"
	"os"

	remap "github.com/checkpoint-restore/go-criu/v8/crit/images/remap-file-path"
)

// maxMappedFiles bounds the descriptors that stay open.
const maxMappedFiles = 64

// mappedFiles reads the files that a dump's processes map.
type mappedFiles struct {
	locate Locator
	// paths and ghosts are by the file's ID. A ghost is the image of a file that had been deleted.
	paths, ghosts map[uint64]string
	// recent are the files that were read last. One that cannot be opened is nil.
	recent map[uint64]*os.File
	// unpacked has the content of each ghost, and room is what more of them may take.
	unpacked map[string]*os.File
	room     uint64
}

func newMappedFiles(d *Dump, locate Locator) *mappedFiles {
	m := &mappedFiles{
		locate: locate, paths: map[uint64]string{}, ghosts: map[uint64]string{},
		recent: map[uint64]*os.File{}, unpacked: map[string]*os.File{}, room: maxGhostsSize,
	}
	for _, file := range d.Files {
		m.paths[uint64(file.GetId())] = file.GetReg().GetName()
	}
	for _, r := range d.Remaps {
		if r.GetRemapType() == remap.RemapType_GHOST {
			m.ghosts[uint64(r.GetOrigId())] = GhostPath(d.Dir, r.GetRemapId())
		}
	}
	return m
}

// Open opens a regular file of the container, by a path that cannot lead out of it. One that was
// deleted while in use comes from the dump. The caller closes it.
func (p *Process) Open(path string) (*os.File, error) {
	if err := p.ended(); err != nil {
		return nil, err
	}
	for _, r := range p.dump.Remaps {
		id := uint64(r.GetOrigId())
		if p.files.paths[id] == path {
			return p.files.open(id)
		}
	}
	return p.files.locate.Open(path)
}

func (m *mappedFiles) open(id uint64) (*os.File, error) {
	ghost, deleted := m.ghosts[id]
	if !deleted {
		return m.locate.Open(m.paths[id])
	}
	content, tried := m.unpacked[ghost]
	if !tried && len(m.unpacked) < maxMappedFiles {
		content, _ = copyGhost(ghost, &m.room) // nil says enough
		m.unpacked[ghost] = content
	}
	if content == nil {
		return nil, errUnreadable
	}
	return reopen(content)
}

// read fills buf with what an area's file has at addr.
func (m *mappedFiles) read(area Area, addr uint64, buf []byte) bool {
	offset := area.Offset + addr - area.Start
	if area.Path == "" || offset > math.MaxInt64 {
		return false
	}
	id := area.VMA.GetShmid()
	f, tried := m.recent[id]
	if !tried {
		if len(m.recent) == maxMappedFiles {
			closeAll(m.recent)
		}
		f, _ = m.open(id) // nil says enough
		m.recent[id] = f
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
	closeAll(m.unpacked)
}

func closeAll[K comparable](files map[K]*os.File) {
	for _, f := range files {
		f.Close()
	}
	clear(files)
}
