package image

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/mm"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
)

// A Process is one dumped process, with its private memory.
type Process struct {
	// PID, Parent and ThreadIDs are as the container sees them.
	PID, Parent uint32
	ThreadIDs   []uint32
	// Executable is a path in the container.
	Executable string
	// Arguments and Environment are where the kernel put the two blocks of strings.
	Arguments, Environment Range
	// Areas are sorted by address.
	Areas []Area
	// Pages are those that the dump holds.
	Pages Runs
	// MM is CRIU's own record of the address space. An edit of it shows in [Process.WriteMM], and not in the other fields.
	MM *mm.MmEntry

	dump     *Dump
	guards   []*vma.VmaEntry
	pagesID  uint32
	pageFile *os.File
	files    *mappedFiles
	ended    func() error
}

// ReadProcesses calls use with the processes, parents first. They are valid until it returns. Zombies have no memory
// and are left out. locate finds the files that they map. Once ctx ends, every read fails, and so does ReadProcesses.
func (d *Dump) ReadProcesses(ctx context.Context, locate Locator, use func([]*Process) error) error {
	tree, err := d.Tree()
	if err != nil {
		return err
	}
	files := newMappedFiles(d, locate)
	defer files.close()
	inherited := pageFiles{}
	defer inherited.close()
	var processes []*Process
	for _, entry := range tree {
		p := &Process{
			PID: entry.GetPid(), Parent: entry.GetPpid(), ThreadIDs: entry.GetThreads(),
			dump: d, files: files, ended: ctx.Err,
		}
		p.MM, err = ReadSingle(filepath.Join(d.Dir, mmImage(p.PID)), &mm.MmEntry{})
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		p.Executable = files.paths[uint64(p.MM.GetExeFileId())]
		p.Arguments = Range{p.MM.GetMmArgStart(), p.MM.GetMmArgEnd()}
		p.Environment = Range{p.MM.GetMmEnvStart(), p.MM.GetMmEnvEnd()}
		if err := p.listAreas(); err != nil {
			return err
		}
		defer func() { p.pageFile.Close() }()
		if err := p.openPages(); err != nil {
			return err
		}
		if err := p.openInherited(inherited); err != nil {
			return err
		}
		processes = append(processes, p)
	}
	err = use(processes)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
