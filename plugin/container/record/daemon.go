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
	// Awaited names a pod that must stop before the daemon can connect without holding up containerd.
	Awaited string `json:"awaited,omitempty"`
}

func (r Root) daemonFile() string { return filepath.Join(string(r), "daemon.json") }

// RelaySocket is where the relay offers NRI's events. The relay ends once it is removed.
func (r Root) RelaySocket() string { return filepath.Join(string(r), "relay.sock") }

// BackOffFile counts the captures that have failed, so that a restart of the daemon does not forget them.
func (r Root) BackOffFile() string { return filepath.Join(string(r), "backoff.json") }

// Claim makes the caller the node's one daemon, until the file is closed.
func (r Root) Claim() (*os.File, error) {
	if err := os.MkdirAll(string(r), 0o700); err != nil {
		return nil, err
	}
	if r.Claimed() {
		return nil, fmt.Errorf("another rekindled uses %s; stop it first", r)
	}
	if err := os.RemoveAll(r.daemonFile()); err != nil {
		return nil, err
	}
	return disk.Lock(string(r))
}

// Claimed reports whether a daemon runs.
func (r Root) Claimed() bool {
	taken, _ := disk.Locked(string(r))
	return taken
}

// WriteDaemon replaces the daemon's record.
func (r Root) WriteDaemon(d Daemon) error { return disk.Write(r.daemonFile(), d) }

// Daemon reports false if none runs, or it has yet to write its record.
func (r Root) Daemon() (d Daemon, runs bool) {
	if !r.Claimed() {
		return d, false
	}
	d, err := disk.Read[Daemon](r.daemonFile())
	return d, err == nil
}

// Clear removes every record, on a node where no daemon and no clone runs.
func (r Root) Clear() error {
	ids, err := r.Containers()
	for _, id := range ids {
		err = errors.Join(err, r.Container(id).Remove())
	}
	pods := filepath.Join(string(r), "pods")
	for _, path := range []string{r.daemonFile(), r.FetchSocket(), r.RelaySocket(), r.BackOffFile(), r.delayDir(), pods} {
		err = errors.Join(err, os.RemoveAll(path))
	}
	// These go only if they are empty.
	_ = syscall.Rmdir(filepath.Join(string(r), "containers"))
	_ = syscall.Rmdir(string(r))
	return err
}
