package edit

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	core "github.com/checkpoint-restore/go-criu/v8/crit/images/criu-core"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/regfile"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// openFiles are a dump's regular files that still have their names.
type openFiles struct {
	byID map[uint32]*regfile.RegFileEntry
}

func readOpenFiles(dir string) (openFiles, error) {
	open := openFiles{map[uint32]*regfile.RegFileEntry{}}
	files, err := image.ReadFiles(dir)
	if err != nil {
		return open, err
	}
	for _, file := range files {
		if file.GetReg().GetMode()&unix.S_IFMT == unix.S_IFREG {
			open.byID[file.GetId()] = file.GetReg()
		}
	}
	deleted, err := image.ReadRemaps(dir)
	for _, remap := range deleted {
		delete(open.byID, remap.GetOrigId())
	}
	return open, err
}

// descriptors are a process's open files, by number.
type descriptors map[uint32]*regfile.RegFileEntry

// readTableOf returns all of a process's descriptors.
func readTableOf(dir string, pid uint32) ([]*fdinfo.FdinfoEntry, error) {
	ids, err := image.ReadSingle(filepath.Join(dir, fmt.Sprintf("ids-%d.img", pid)), &core.TaskKobjIdsEntry{})
	if err != nil {
		return nil, err
	}
	entries, err := image.ReadEntries(filepath.Join(dir, fmt.Sprintf("fdinfo-%d.img", ids.GetFilesId())), &fdinfo.FdinfoEntry{})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // CRIU writes no empty image
	}
	return entries, err
}

func (o openFiles) in(entries []*fdinfo.FdinfoEntry) descriptors {
	found := descriptors{}
	for _, entry := range entries {
		if file := o.byID[entry.GetId()]; file != nil {
			found[entry.GetFd()] = file
		}
	}
	return found
}

// readDescriptors returns the files that any process has open, some of them more than once.
func readDescriptors(dir string) ([]*regfile.RegFileEntry, error) {
	open, err := readOpenFiles(dir)
	if err != nil {
		return nil, err
	}
	tables, err := image.Glob(dir, "fdinfo")
	if err != nil {
		return nil, err
	}
	var files []*regfile.RegFileEntry
	for _, table := range tables {
		entries, err := image.ReadEntries(table, &fdinfo.FdinfoEntry{})
		if err != nil {
			return nil, err
		}
		files = slices.AppendSeq(files, maps.Values(open.in(entries)))
	}
	return files, nil
}
