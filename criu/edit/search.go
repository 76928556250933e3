package edit

import (
	"context"
	"time"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// maxSearchTime is enough to read some 100 GiB. The node's other captures wait meanwhile.
const maxSearchTime = 5 * time.Minute

// A search makes the notes of one dump.
type search struct {
	dump   *image.Dump
	source Source
	// findLibraries finds where a process's loader keeps inodes.
	findLibraries func(*image.Process) []inodeUse

	notes  Notes
	tokens tokenSearch
}

func newSearch(dump *image.Dump, source Source, findLibraries func(*image.Process) []inodeUse) *search {
	return &search{
		dump: dump, source: source, findLibraries: findLibraries,
		notes:  Notes{Dumped: source.Frozen.dumped, Variables: source.Variables},
		tokens: newTokenSearch(source.Tokens),
	}
}

func (s *search) run(ctx context.Context) (err error) {
	tooLong := criu.Refuse("the search of its memory for what each clone must be told takes more than %v", maxSearchTime)
	ctx, cancel := context.WithTimeoutCause(ctx, maxSearchTime, tooLong)
	defer cancel()
	s.notes.StopsUnnoticed, err = stopsUnnoticed(s.dump)
	if err != nil {
		return err
	}
	s.notes.Heartbeats, err = findHeartbeats(s.dump)
	if err != nil {
		return err
	}
	return s.dump.ReadProcesses(ctx, s.source.Locate, s.searchProcesses)
}

func (s *search) searchProcesses(processes []*image.Process) error {
	locks, err := readPOSIXLocks(s.dump.Dir)
	if err != nil {
		return err
	}
	s.source.Frozen.starts = s.source.Frozen.startsOf(processes)
	files := namedFilesByID(s.dump)
	openings := openingsOf(s.dump)
	for _, p := range processes {
		s.notes.EnvEntries = append(s.notes.EnvEntries, findEnvEntries(p, s.source.Variables)...)
		s.notes.InodeUses = append(s.notes.InodeUses, s.findLibraries(p)...)
		s.notes.Retries = append(s.notes.Retries, findRetries(p)...)
		parent := hasChildren(p, processes)
		if err := s.notes.rewindCalls(s.dump, p, parent, s.source.Frozen.waiters); err != nil {
			return err
		}
		if err := s.notes.findWaits(s.dump, p, parent); err != nil {
			return err
		}
		descriptors, err := s.dump.Descriptors(p.PID)
		if err != nil {
			return err
		}
		if err := s.scan(p, files.openedBy(descriptors), locks[p.PID]); err != nil {
			return err
		}
		areas, err := findLockedAreas(p, descriptors, locks[p.PID], openings)
		if err != nil {
			return err
		}
		s.notes.LockedAreas = append(s.notes.LockedAreas, areas...)
		if err := s.notes.carryCPUClocks(s.dump, p, s.source.Frozen.cpuTimes); err != nil {
			return err
		}
	}
	return s.notes.findParkings(processes)
}

// scan reads all of p's memory, once, for its tokens, the inodes of its open files, start times, and Python's variables.
func (s *search) scan(p *image.Process, held namedFiles, locked []uint32) error {
	connections := newConnectionSearch(p, held, s.source.Frozen.databases)
	statuses := newStatusSearch(p, held, s.source.Frozen.statuses)
	starts := newStartSearch(p, s.source.Frozen.starts)
	python := newPythonEnvSearch(p, s.source.Variables)
	visitors := append(starts.visitors(), python.visitors()...)
	if len(connections.open) > 0 {
		visitors = append(visitors, connections.visit)
	}
	if len(statuses.paths) > 0 {
		visitors = append(visitors, statuses.visit)
	}
	scan := p.Scan
	// Inherited pages are older than the pod, and so than its tokens.
	if len(visitors) == 0 {
		scan = p.ScanWritten
	}
	if len(s.source.Tokens) > 0 {
		visitors = append(visitors, func(addr uint64, block []byte) { s.tokens.visit(p, addr, block) })
	}
	if err := scan(visitors...); err != nil {
		return err
	}
	if max(len(connections.uses), len(statuses.uses)) > maxOpenInodeUses {
		return criu.Refuse("process %d keeps the inodes of its open files in more than %d places, "+
			"and a clone must be told the new ones; close files in preCheckpoint", p.PID, maxOpenInodeUses)
	}
	if err := connections.check(); err != nil {
		return err
	}
	kept, err := starts.confirmed()
	if err != nil {
		return err
	}
	variables, err := python.entries()
	if err != nil {
		return err
	}
	s.notes.EnvEntries = append(s.notes.EnvEntries, variables...)
	s.notes.StartTimes = append(s.notes.StartTimes, kept...)
	s.notes.InodeUses = append(s.notes.InodeUses, connections.uses...)
	s.notes.InodeUses = append(s.notes.InodeUses, statuses.uses...)
	return checkJVMLocks(p, held, locked, connections.uses)
}
