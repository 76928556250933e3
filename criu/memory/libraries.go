package memory

import (
	"os"
	"path"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// libraries are the files that a dump's processes map. They tell who owns a process's memory.
type libraries struct {
	paths map[uint64]string // by the file's ID
	// root is the container's, as the node sees it.
	root   string
	opened map[string]*os.File
	// reads counts those of all processes.
	reads *int
}

// A JVM takes one file, and some ten thousand reads. Past these limits, memory is copied.
const maxOpenLibraries, maxLibraryReads = 8, 1 << 20

func librariesOf(files []*fdinfo.FileEntry, root string) libraries {
	l := libraries{map[uint64]string{}, root, map[string]*os.File{}, new(0)}
	for _, file := range files {
		l.paths[uint64(file.GetId())] = file.GetReg().GetName()
	}
	return l
}

func (l libraries) close() {
	for _, f := range l.opened {
		f.Close()
	}
}

// A segment is a private mapping of a library.
type segment struct {
	image.Range
	path     string
	offset   uint64
	writable bool
}

// areas returns p's mappings of the files whose base name is wanted.
func (l libraries) areas(p *image.Memory, wanted func(name string) bool) (found []segment) {
	for _, area := range p.MM.GetVmas() {
		if file := l.paths[area.GetShmid()]; area.GetStatus()&image.VMAFilePrivate != 0 && wanted(path.Base(file)) {
			found = append(found, segment{image.RangeOf(area), file, area.GetPgoff(), area.GetProt()&unix.PROT_WRITE != 0})
		}
	}
	return found
}

// read fills buf with what the file has at an address of the segment.
func (l libraries) read(s segment, addr uint64, buf []byte) bool {
	f, tried := l.opened[s.path]
	if *l.reads++; *l.reads > maxLibraryReads || !tried && len(l.opened) == maxOpenLibraries {
		return false
	} else if !tried {
		f = image.OpenRegular(l.root, s.path)
		l.opened[s.path] = f
	}
	_, err := f.ReadAt(buf, int64(s.offset+addr-s.Start))
	return err == nil
}
