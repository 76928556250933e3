package criu

import (
	"os"
	"path"
	"path/filepath"
	"strconv"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"golang.org/x/sys/unix"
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
	span
	path     string
	offset   uint64
	writable bool
}

// areas returns p's mappings of the files whose base name is wanted.
func (l libraries) areas(p *process, wanted func(name string) bool) (found []segment) {
	for _, area := range p.mm.GetVmas() {
		if file := l.paths[area.GetShmid()]; area.GetStatus()&vmaFilePrivate != 0 && wanted(path.Base(file)) {
			found = append(found, segment{spanOf(area), file, area.GetPgoff(), area.GetProt()&unix.PROT_WRITE != 0})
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
		f = openRegular(l.root, s.path)
		l.opened[s.path] = f
	}
	_, err := f.ReadAt(buf, int64(s.offset+addr-s.start))
	return err == nil
}

// openRegular returns nil for anything else. The container runs again, and may have put a device there.
func openRegular(root, name string) *os.File {
	dir, err := os.OpenRoot(root)
	if err != nil {
		return nil
	}
	defer dir.Close()
	handle, err := dir.OpenFile(filepath.Join(".", name), unix.O_PATH, 0)
	if err != nil {
		return nil
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	// A lease on the file would block the open.
	f, _ := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(handle.Fd())), os.O_RDONLY|unix.O_NONBLOCK, 0)
	return f
}
