package match

import (
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// recordNode is needed because, without a limit, runtimes size their heaps and caches by the node.
func recordNode(c Container, e *snapshot.Evidence) {
	var info unix.Sysinfo_t
	if fingerprint.LimitsOf(c.Spec.Linux.Resources).Memory == 0 && unix.Sysinfo(&info) == nil {
		e.NodeMemory = info.Totalram * uint64(info.Unit)
	}
}

// compareNode is needed because a process also goes on using the CPU features that it has found.
func compareNode(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	differences := c.Node.Lacks(s.Node)
	if s.Evidence == nil || c.Kept {
		return differences
	}
	less, more := min(own.NodeMemory, s.Evidence.NodeMemory), max(own.NodeMemory, s.Evidence.NodeMemory)
	// Equal machines reserve different amounts at boot. With a limit on one side only, the fingerprints differ.
	if less != 0 && less < more/10*9 {
		differences = append(differences, "the node's memory, which a container without a limit sizes itself by,")
	}
	return differences
}
