package edit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// notesFile lies beside the images, and so travels with them.
const notesFile = "edits.json"

// maxNotesSize is some ten times what a thousand processes with a hundred libraries each take.
const maxNotesSize = 64 << 20

// maxSearchTime is enough to read some 100 GiB. The node's other captures wait meanwhile.
const maxSearchTime = 5 * time.Minute

// Notes say where a dump holds what differs in each clone. A capture does the searching, so that a restore need not.
type Notes struct {
	// Dumped is when CRIU read the container's clocks.
	Dumped Moment `json:"dumped"`
	// Variables are those that differ by pod, with the source's values.
	Variables map[string]string `json:"variables,omitempty"`

	// StopsUnnoticed is set if the patches can be [Deferred].
	StopsUnnoticed bool `json:"stopsUnnoticed,omitempty"`

	EnvEntries []envEntry `json:"envEntries,omitempty"`
	Waits      []wait     `json:"waits,omitempty"`
	// Sleepers are the threads that are to sleep on.
	Sleepers []uint32 `json:"sleepers,omitempty"`
	// TimerPIDs are the processes with an itimer or a POSIX timer.
	TimerPIDs []uint32 `json:"timerPIDs,omitempty"`
	// Heartbeats are IDs of ghost files.
	Heartbeats  []uint32     `json:"heartbeats,omitempty"`
	InodeUses   []inodeUse   `json:"inodeUses,omitempty"`
	LockedAreas []lockedArea `json:"lockedAreas,omitempty"`
}

// Frozen is what the notes need, and only the frozen container can tell.
type Frozen struct {
	dumped    Moment
	databases []database
	statuses  map[string]status
}

// ReadFrozen looks at the container that has just been dumped into dir.
// unchanged tells the files that a clone finds as they are now.
func ReadFrozen(dir string, locate image.Locator, unchanged func(path string) bool) (frozen Frozen, err error) {
	if frozen.dumped, err = clocksReadAt(dir); err != nil {
		return Frozen{}, err
	}
	held, err := readDescriptors(dir)
	if err != nil {
		return Frozen{}, err
	}
	frozen.databases = findDatabases(held, locate)
	frozen.statuses = readStatuses(held, locate, unchanged)
	return frozen, nil
}

// A Source describes the container that a dump is of.
type Source struct {
	Locate image.Locator
	Frozen Frozen
	// Variables are those that differ by pod, with the source's values.
	Variables map[string]string
	// Tokens are secrets that each clone has its own of. They go by any name.
	Tokens map[string]string
}

// WriteNotes searches the dump in dir, and writes its notes. It returns the sizes of the tokens that are in memory.
func WriteNotes(ctx context.Context, dir string, source Source) (map[string]int, error) {
	finder := newInodeFinder(source.Locate)
	defer finder.close()
	notes := Notes{Dumped: source.Frozen.dumped, Variables: source.Variables}
	findLibraries := func(p *image.Process) []inodeUse { return findLoadedLibraries(p, finder) }
	if err := notes.search(ctx, dir, source.Locate, source.Frozen, findLibraries); err != nil {
		return nil, err
	}
	if err := notes.write(dir); err != nil {
		return nil, err
	}
	return NoteTokens(ctx, dir, source.Locate, source.Tokens)
}

// ReadNotes returns an error that is [os.ErrNotExist] for a dump that was made before there were notes.
func ReadNotes(dir string) (Notes, error) {
	f, err := os.Open(filepath.Join(dir, notesFile))
	if err != nil {
		return Notes{}, err
	}
	defer f.Close()
	notes := Notes{}
	if err := json.NewDecoder(io.LimitReader(f, maxNotesSize)).Decode(&notes); err != nil {
		return Notes{}, fmt.Errorf("decode %s: %w", notesFile, err)
	}
	return notes, nil
}

// A librarySearch finds where a process's loader keeps inodes.
type librarySearch func(*image.Process) []inodeUse

func (n *Notes) search(ctx context.Context, dir string, locate image.Locator, frozen Frozen, findLibraries librarySearch) (err error) {
	tooLong := criu.Refuse("the search of its memory for what each clone must be told takes more than %v", maxSearchTime)
	ctx, cancel := context.WithTimeoutCause(ctx, maxSearchTime, tooLong)
	defer cancel()
	if n.StopsUnnoticed, err = stopsUnnoticed(dir); err != nil {
		return err
	}
	if n.Heartbeats, err = findHeartbeats(dir); err != nil {
		return err
	}
	open, err := readOpenFiles(dir)
	if err != nil {
		return err
	}
	locks, err := readPOSIXLocks(dir)
	if err != nil {
		return err
	}
	openings, err := readOpenings(dir)
	if err != nil {
		return err
	}
	return image.ReadProcesses(ctx, dir, locate, func(processes []*image.Process) error {
		for _, p := range processes {
			n.EnvEntries = append(n.EnvEntries, findEnvEntries(p, n.Variables)...)
			n.InodeUses = append(n.InodeUses, findLibraries(p)...)
			if err := n.findWaits(p, processes); err != nil {
				return err
			}
			table, err := readTableOf(dir, p.PID)
			if err != nil {
				return err
			}
			if err := n.findOpenInodes(p, open.in(table), locks[p.PID], frozen); err != nil {
				return err
			}
			areas, err := findLockedAreas(p.Memory, table, locks[p.PID], openings)
			if err != nil {
				return err
			}
			n.LockedAreas = append(n.LockedAreas, areas...)
		}
		return nil
	})
}

// findOpenInodes notes where p keeps the inodes of its open files.
func (n *Notes) findOpenInodes(p *image.Process, held descriptors, locked []uint32, frozen Frozen) error {
	connections, err := findConnections(p, held, frozen.databases)
	if err != nil {
		return err
	}
	if err := checkJVMLocks(p, held, locked, connections); err != nil {
		return err
	}
	statuses, err := findStatuses(p, held, frozen.statuses)
	if err != nil {
		return err
	}
	n.InodeUses = append(n.InodeUses, connections...)
	n.InodeUses = append(n.InodeUses, statuses...)
	return nil
}

func (n *Notes) write(dir string) error {
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	if len(data) > maxNotesSize {
		return criu.Refuse("the list of what each clone must be told takes more than %d MiB; run fewer processes in the container",
			maxNotesSize>>20)
	}
	f, err := image.Replace(filepath.Join(dir, notesFile))
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
