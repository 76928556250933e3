package hooks

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// maxCommBytes is where the kernel cuts a process's name.
const maxCommBytes = 15

// candidate is a process of the container that has the name asked for.
type candidate struct {
	pid, parent int
	startTicks  uint64
}

// processQuery is a name within a container. The PID namespace may be the pod's or the node's, so
// it is init's mount namespace and cgroup that tell the container's processes from others.
type processQuery struct {
	name           string
	mountNamespace uint64
	cgroup         string
}

// findProcess opens the container's process of that name. Of several it takes the topmost and
// then the oldest: a server's master, not its workers.
func (c *container) findProcess(name string) (process, error) {
	mountNamespace, err := c.init.namespace("mnt")
	if err != nil {
		return process{}, err
	}
	cgroup, err := c.init.read("cgroup")
	if err != nil {
		return process{}, err
	}
	query := processQuery{name: name, mountNamespace: mountNamespace, cgroup: cgroup}
	pids, err := c.init.neighbours("mnt")
	if err != nil {
		return process{}, err
	}
	var candidates []candidate
	for _, pid := range pids {
		if p, found, ok := query.open(pid); ok {
			p.close()
			candidates = append(candidates, found)
		}
	}
	if best, ok := topmost(candidates); ok {
		// The PID may have been reused since, so the process is matched again.
		if p, _, ok := query.open(best.pid); ok {
			return p, nil
		}
	}
	return process{}, fmt.Errorf("the container has no process named %.64q", name)
}

// open pins a process if it matches. One that cannot be read has ended, and does not.
func (q processQuery) open(pid int) (process, candidate, bool) {
	p, err := openProcess(pid)
	if err != nil {
		return process{}, candidate{}, false
	}
	mountNamespace, _ := p.namespace("mnt")
	cgroup, _ := p.read("cgroup")
	if mountNamespace == q.mountNamespace && cgroup == q.cgroup && p.isNamed(q.name) {
		if parent, startTicks, err := p.origin(); err == nil {
			return p, candidate{pid: pid, parent: parent, startTicks: startTicks}, true
		}
	}
	p.close()
	return process{}, candidate{}, false
}

func (p process) isNamed(name string) bool {
	if comm, _ := p.read("comm"); comm == name[:min(len(name), maxCommBytes)]+"\n" {
		return true
	}
	cmdline, _ := p.read("cmdline")
	argv0, _, _ := strings.Cut(cmdline, "\x00")
	return argv0 != "" && path.Base(argv0) == name
}

func (p process) origin() (parent int, startTicks uint64, err error) {
	// Fields of proc_pid_stat(5), counted from after the name, which may itself hold ") ".
	const parentField, startField = 1, 19
	stat, err := p.read("stat")
	if err != nil {
		return 0, 0, err
	}
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startField {
		return 0, 0, fmt.Errorf("%s/stat is cut short", p.dir.Name())
	}
	_, err = fmt.Sscan(fields[parentField]+" "+fields[startField], &parent, &startTicks)
	return parent, startTicks, err
}

// topmost looks at parents first, because a restore starts a whole tree within one clock tick.
func topmost(candidates []candidate) (candidate, bool) {
	matches := make(map[int]bool, len(candidates))
	for _, c := range candidates {
		matches[c.pid] = true
	}
	roots := slices.DeleteFunc(candidates, func(c candidate) bool { return matches[c.parent] })
	if len(roots) == 0 {
		return candidate{}, false
	}
	return slices.MinFunc(roots, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.startTicks, b.startTicks), cmp.Compare(a.pid, b.pid))
	}), true
}
