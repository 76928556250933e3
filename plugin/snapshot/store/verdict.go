package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// A Verdict says that a pod's state is in the store, and that its containers never run again. It survives a power
// cut, and stays until the API server has heard of it.
type Verdict struct {
	Namespace string `json:"namespace"`
	// State names the KeptState.
	State      string           `json:"state"`
	PodUID     string           `json:"podUID"`
	Frozen     time.Time        `json:"frozen"`
	Containers []SavedContainer `json:"containers"`
}

// SavedContainer is a frozen container and its snapshot.
type SavedContainer struct {
	Name       string        `json:"name"`
	ID         string        `json:"id"`
	Freezer    kernel.Cgroup `json:"freezer"`
	SnapshotID string        `json:"snapshotID"`
	Bytes      int64         `json:"bytes"`
}

// End ends the containers. It is safe to repeat.
func (v Verdict) End() (err error) {
	for _, c := range v.Containers {
		err = errors.Join(err, c.Freezer.End())
	}
	return err
}

// VerdictFile exists once the pod has a verdict.
func (s Store) VerdictFile(podUID string) string {
	return s.path("verdicts", filepath.Base(podUID)+".json")
}

// Decide records a verdict, unless check objects. No call of [Store.Unless] comes between the two.
func (s Store) Decide(v Verdict, check func() error) error {
	lock, err := s.lockVerdicts()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := check(); err != nil {
		return err
	}
	return disk.Replace(s.VerdictFile(v.PodUID), func(f *os.File) error { return json.NewEncoder(f).Encode(v) })
}

// Unless returns a pod's verdict, or else runs otherwise before there can be one.
func (s Store) Unless(podUID string, otherwise func()) (Verdict, bool) {
	// Where the lock cannot be had, no verdict can be given.
	if lock, err := s.lockVerdicts(); err == nil {
		defer lock.Close()
	}
	v, err := s.Verdict(podUID)
	if err != nil {
		otherwise()
	}
	return v, err == nil
}

func (s Store) lockVerdicts() (*os.File, error) {
	if err := s.makeLasting("verdicts"); err != nil {
		return nil, err
	}
	return disk.Lock(s.path("verdicts"))
}

// makeLasting makes a directory of the store that survives a power cut.
func (s Store) makeLasting(name string) error {
	if _, err := os.Stat(s.path(name)); err == nil {
		return nil
	}
	if err := os.MkdirAll(s.path(name), 0o700); err != nil {
		return err
	}
	return disk.Sync(string(s))
}

// Verdict gives an error that is [fs.ErrNotExist] for a pod without one.
func (s Store) Verdict(podUID string) (Verdict, error) {
	return disk.Read[Verdict](s.VerdictFile(podUID))
}

// Verdicts lists them all.
func (s Store) Verdicts() (all []Verdict, _ error) {
	names, err := disk.Names(s.path("verdicts"))
	for _, name := range names {
		if filepath.Ext(name) != ".json" {
			continue // one that is being written
		}
		v, readErr := disk.Read[Verdict](s.path("verdicts", name))
		if readErr == nil {
			all = append(all, v)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	return all, err
}

// RemoveVerdict comes after [Verdict.End].
func (s Store) RemoveVerdict(podUID string) error { return os.RemoveAll(s.VerdictFile(podUID)) }
