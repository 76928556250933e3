package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A process can inherit pages from the page files of an earlier dump, which then lie beside its own. A list names
// those pages. CRIU knows nothing of it, so [Selection.Narrow] or [Dump.Disinherit] comes before a restore.

// maxInheritedSize is that of a list with more extents than a process can have mappings.
const maxInheritedSize = 64 << 20

const inheritedPrefix = "inherited-"

func inheritedList(dir string, pid uint32) string {
	return filepath.Join(dir, fmt.Sprintf("%s%d.json", inheritedPrefix, pid))
}

// Inherit records runs that the process's own page file lacks. Their files must be in the dump's directory.
func (p *Process) Inherit(runs Runs) error {
	data, err := json.Marshal(p.Select(runs).Extents)
	if err != nil {
		return err
	}
	return os.WriteFile(inheritedList(p.dump.Dir, p.PID), data, 0o600)
}

// Inherits reports whether some of the process's pages are in other files than its own.
func (p *Process) Inherits() bool {
	return slices.ContainsFunc(p.Pages, func(r Run) bool { return r.File != p.pageFile })
}

func (p *Process) openInherited(files pageFiles) error {
	list, err := os.Open(inheritedList(p.dump.Dir, p.PID))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer list.Close()
	var extents []Extent
	if err := json.NewDecoder(io.LimitReader(list, maxInheritedSize)).Decode(&extents); err != nil {
		return fmt.Errorf("decode the inherited pages of process %d: %w", p.PID, err)
	}
	inherited, err := files.runsOf(p.dump.Dir, extents, "")
	p.Pages = Merge(p.Pages, inherited.Without(p.Pages))
	return err
}

// Disinherit copies the inherited pages of each process into a new page file of its own.
func (d *Dump) Disinherit() error {
	entries, err := os.ReadDir(d.Dir)
	if !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), inheritedPrefix) }) {
		return err
	}
	return d.ReadProcesses(context.Background(), nil, func(processes []*Process) (err error) {
		for _, p := range processes {
			if p.Inherits() {
				err = errors.Join(err, p.WritePages(d.Dir, p.Pages), os.Remove(inheritedList(d.Dir, p.PID)))
			}
		}
		return err
	})
}

// pageFiles are open, by their names in a dump's directory.
type pageFiles map[string]*os.File

// runsOf opens the files of extents. own is the file of those that name none.
func (files pageFiles) runsOf(dir string, extents []Extent, own string) (runs Runs, err error) {
	var from uint64
	for _, extent := range extents {
		if !extent.isPagesFrom(from) {
			return nil, fmt.Errorf("a list of pages is damaged: those at %#x are out of order", extent.Start)
		}
		name := filepath.Base(cmp.Or(extent.File, own))
		if files[name] == nil {
			if files[name], err = os.Open(filepath.Join(dir, name)); err != nil {
				return nil, err
			}
		}
		runs = append(runs, Run{extent.Range, files[name], extent.Offset})
		from = extent.End
	}
	return runs, nil
}

func (files pageFiles) close() { closeAll(files) }
