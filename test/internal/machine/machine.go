// Package machine makes the empty machine that an environment runs on: new
// namespaces under a supervisor, a cgroup subtree and a work directory.
//
// Two processes hold it up, both the starting program run again. The init is
// PID 1 inside. The keeper stays outside, and removes everything once the init
// or the starting program has ended. It holds a lock on the work directory, so
// a directory without one belongs to a run that was killed.
package machine

import (
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cgroup"
)

// Hostname is the name that a machine gives itself.
const Hostname = "node-1"

const (
	// insideLink leads to the work directory, and exists only inside.
	insideLink    = "/run/testenv"
	controlSocket = "control.sock"
	// ControlSocket is where the supervisor listens, seen from inside.
	ControlSocket = insideLink + "/" + controlSocket
)

// A Machine is known by its work directory, which has the same path inside and out.
type Machine struct{ Dir string }

// Current returns the machine that this process runs in, if any.
func Current() (Machine, bool) {
	dir, err := os.Readlink(insideLink)
	return Machine{Dir: dir}, err == nil
}

// Cgroup is the parent of all the machine's pods.
func (m Machine) Cgroup() cgroup.Tree { return cgroup.Tree("/rekindle-" + filepath.Base(m.Dir)) }

// Bin is the folder of the machine's programs, or the path of one of them.
func (m Machine) Bin(program string) string { return filepath.Join(m.Dir, "bin", program) }

// Control is ControlSocket as other machines see it.
func (m Machine) Control() string { return filepath.Join(m.Dir, controlSocket) }

// Neighbour is a link to the work directory of the second node, where a test has one.
func (m Machine) Neighbour() string { return filepath.Join(m.Dir, "neighbour") }

// Logs is the folder of the services' logs.
func (m Machine) Logs() string { return filepath.Join(m.Dir, "logs") }

// Log is the path of a service's log.
func (m Machine) Log(service string) string { return filepath.Join(m.Logs(), service+".log") }
