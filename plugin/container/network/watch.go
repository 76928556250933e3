// Package network learns whom a container talked to while it started, and holds its first clients
// back until it has been captured. For a pod that may sleep, it learns when that last had a contact.
//
// Each is done by an nftables table in the pod's own network namespace, never in the node's. The
// kernel keeps the evidence, so none is lost while the daemon is down.
package network

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/thread"
	"github.com/rekindle-dev/rekindle/internal/disk"
)

const recordName = "network.json"

var errHostNetwork = errors.New("the pod is on the node's network")

// Watch is the record of one container's table.
type Watch struct {
	// Namespace is the path of the pod's network namespace.
	Namespace   string `json:"namespace,omitempty"`
	ContainerID string `json:"containerID"`
	// Failure says why there is no table.
	Failure string `json:"failure,omitempty"`
}

// Begin starts to watch the network namespace at a path, which is "" for the node's, and records
// that in the container's directory. A watch that cannot be set up is recorded as such.
func Begin(dir, namespace, containerID string) error {
	w := Watch{Namespace: namespace, ContainerID: containerID}
	if err := w.withTables(w.install); err != nil {
		w.Failure = err.Error()
	}
	return disk.Write(filepath.Join(dir, recordName), w)
}

// Find returns the watch that is recorded in a container's directory, and false if none is.
func Find(dir string) (Watch, bool) {
	w, err := disk.Read[Watch](filepath.Join(dir, recordName))
	if err != nil {
		return Watch{Failure: "its network was not watched from its start"}, false
	}
	return w, true
}

// End removes the watch that is recorded in a container's directory, if one is. The kernel then
// drops the packets that are queued in the pod, so a [Hold] is released first.
func End(dir string) error {
	w, found := Find(dir)
	if !found {
		return nil
	}
	if w.Failure == "" {
		err := w.withTables(func(conn *nftables.Conn) error {
			conn.DelTable(w.table())
			return conn.Flush()
		})
		// The table goes with its pod, whose path may then be a dead or another process's.
		gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) || errors.Is(err, errHostNetwork)
		if err != nil && !gone {
			return err
		}
	}
	return os.RemoveAll(filepath.Join(dir, recordName))
}

func (w Watch) table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyINet, Name: fmt.Sprintf("rekindle-%.16s", w.ContainerID)}
}

// openNamespace refuses the node's own.
func (w Watch) openNamespace() (*os.File, error) {
	if w.Namespace == "" {
		return nil, errHostNetwork
	}
	own, err := os.Stat("/proc/self/ns/net")
	if err != nil {
		return nil, err
	}
	namespace, err := os.Open(w.Namespace)
	if err != nil {
		return nil, err
	}
	info, err := namespace.Stat()
	if err == nil && os.SameFile(info, own) {
		err = errHostNetwork
	}
	if err != nil {
		namespace.Close()
		return nil, err
	}
	return namespace, nil
}

func (w Watch) withTables(use func(*nftables.Conn) error) error {
	namespace, err := w.openNamespace()
	if err != nil {
		return err
	}
	defer namespace.Close()
	conn, err := dialTables(namespace)
	if err != nil {
		return err
	}
	defer closeTables(conn)
	return use(conn)
}

func dialTables(namespace *os.File) (conn *nftables.Conn, err error) {
	err = thread.InNetwork(namespace, func() (err error) {
		conn, err = nftables.New(nftables.AsLasting())
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the node's nftables cannot be reached: %w", err)
	}
	return conn, nil
}

func closeTables(conn *nftables.Conn) { _ = conn.CloseLasting() }
