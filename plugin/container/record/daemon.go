package record

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

// Daemon is what the daemon says of itself, to the installer and the doctor.
type Daemon struct {
	Version string        `json:"version"`
	Program string        `json:"program"`
	Config  config.Config `json:"config"`
	// Connected is set while it gets NRI's events.
	Connected bool `json:"connected"`
}

func (s Root) daemonFile() string { return filepath.Join(string(s), "daemon.json") }

// Claim makes the caller the node's one daemon, until the file is closed.
func (s Root) Claim() (*os.File, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, err
	}
	if s.Claimed() {
		return nil, fmt.Errorf("another rekindled uses %s; stop it first", s)
	}
	if err := os.RemoveAll(s.daemonFile()); err != nil {
		return nil, err
	}
	return disk.Lock(string(s))
}

// Claimed reports whether a daemon runs.
func (s Root) Claimed() bool {
	taken, _ := disk.Locked(string(s))
	return taken
}

// WriteDaemon replaces the daemon's record.
func (s Root) WriteDaemon(d Daemon) error { return disk.Write(s.daemonFile(), d) }

// Daemon reports false if none runs, or it has yet to write its record.
func (s Root) Daemon() (d Daemon, runs bool) {
	if !s.Claimed() {
		return d, false
	}
	d, err := disk.Read[Daemon](s.daemonFile())
	return d, err == nil
}

// Clear removes every record, on a node where no daemon and no clone runs.
func (s Root) Clear() error {
	ids, err := s.Containers()
	for _, id := range ids {
		err = errors.Join(err, s.Container(id).Remove())
	}
	err = errors.Join(err, os.RemoveAll(s.daemonFile()), os.RemoveAll(s.FetchSocket()), os.RemoveAll(filepath.Join(string(s), "pods")))
	_, _ = syscall.Rmdir(filepath.Join(string(s), "containers")), syscall.Rmdir(string(s)) // only if they are empty
	return err
}
