package criu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/utsns"
)

// notesFile lies beside the images, and so travels with them.
const notesFile = "edits.json"

// maxNotesSize is some ten times what a thousand processes with a hundred libraries each take.
const maxNotesSize = 64 << 20

// Notes say where a dump holds what differs in each clone. A capture does the searching, so that a restore need not.
type Notes struct {
	// Dumped is the wall time at which CRIU read the container's clocks.
	Dumped time.Time `json:"dumped"`
	// Variables are those that differ by pod, with the source's values.
	Variables map[string]string `json:"variables,omitempty"`
	// Databases are the held files that may be SQLite's.
	Databases []database `json:"databases,omitempty"`

	EnvEntries []envEntry `json:"envEntries,omitempty"`
	Waits      []wait     `json:"waits,omitempty"`
	// Sleepers are the threads that are to sleep on.
	Sleepers []uint32 `json:"sleepers,omitempty"`
	// TimerPIDs are the processes with an itimer or a POSIX timer.
	TimerPIDs []uint32 `json:"timerPIDs,omitempty"`
	// Heartbeats are IDs of ghost files.
	Heartbeats []uint32   `json:"heartbeats,omitempty"`
	InodeUses  []inodeUse `json:"inodeUses,omitempty"`
}

// NoteFrozen begins the notes of the dump in dir, with what only the frozen container can tell.
// root is the container's, as the node sees it.
func NoteFrozen(dir, root string, variables map[string]string) error {
	notes := Notes{Variables: variables}
	var err error
	if notes.Dumped, err = clocksReadAt(dir); err != nil {
		return err
	}
	inRoot := func(path string) (string, string, error) { return root, path, nil }
	if notes.Databases, err = findDatabases(dir, inRoot); err != nil {
		return err
	}
	return notes.write(dir)
}

// NoteImages completes the notes from a search of the images. It returns a [Refusal] for what no edit can make right.
func NoteImages(dir, root string) error {
	notes, err := ReadNotes(dir)
	if err != nil {
		return err
	}
	if err := notes.search(dir, root); err != nil {
		return err
	}
	return notes.write(dir)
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

// MakeUpNotes does at a restore what the capture of a dump without notes did not. dir holds the images as
// they were dumped, and locate finds the clone's files. What a capture would now refuse is left as it was.
func MakeUpNotes(dir string, frozen time.Time, locate Locator) (Notes, error) {
	notes := Notes{Dumped: frozen, Variables: map[string]string{}}
	namespaces, err := imagesNamed(dir, "utsns")
	if err != nil {
		return Notes{}, err
	}
	for _, path := range namespaces {
		names, err := readSingle(path, &utsns.UtsnsEntry{})
		if err != nil {
			return Notes{}, err
		}
		notes.Variables["HOSTNAME"] = names.GetNodename()
	}
	if notes.Databases, err = findDatabases(dir, locate); err != nil {
		return Notes{}, err
	}
	for i := range notes.Databases {
		notes.Databases[i].Inode = nil // that is the clone's, and the source's is not known
	}
	root, _, err := locate("/")
	if err != nil {
		return Notes{}, err
	}
	err = notes.search(dir, root)
	if _, refused := errors.AsType[Refusal](err); err != nil && !refused {
		return Notes{}, err
	}
	return notes, nil
}

// search notes all that it can before it returns a [Refusal].
func (n *Notes) search(dir, root string) (err error) {
	if n.Heartbeats, err = findHeartbeats(dir); err != nil {
		return err
	}
	held, err := readOpenFiles(dir)
	if err != nil {
		return err
	}
	return ReadProcesses(context.Background(), dir, InRoot(root), func(processes []*Process) error {
		var refusal error
		libraries := newInodeFinder(func(path string) (string, string, error) { return root, path, nil })
		defer libraries.close()
		for _, p := range processes {
			n.EnvEntries = append(n.EnvEntries, findEnvEntries(p, n.Variables)...)
			n.InodeUses = append(n.InodeUses, findLoadedLibraries(p, libraries)...)
			if err := n.findWaits(p, processes); err != nil {
				return err
			}
			descriptors, err := held.of(p.PID)
			if err != nil {
				return err
			}
			uses, unproven, err := findConnections(p, descriptors, n.Databases)
			if err != nil {
				return err
			}
			n.InodeUses = append(n.InodeUses, uses...)
			if unproven != "" {
				refusal = refuseDatabase(unproven)
			}
			if lock, ok := findLuceneLock(p, descriptors); ok {
				refusal = refuseLuceneLock(lock)
			}
		}
		return refusal
	})
}

func (n *Notes) write(dir string) error {
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	f, err := replace(filepath.Join(dir, notesFile))
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
