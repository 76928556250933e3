package match

import (
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// compareNode is needed because a process goes on using the CPU features that it has found.
func compareNode(c Container, _ snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	return c.Node.Lacks(s.Node)
}

// recordNodeMemory is needed because, without a limit, runtimes size their heaps and caches by the node.
func recordNodeMemory(c Container, e *snapshot.Evidence) {
	var info unix.Sysinfo_t
	if fingerprint.LimitsOf(c.Spec.Linux.Resources).Memory == 0 && unix.Sysinfo(&info) == nil {
		e.NodeMemory = info.Totalram * uint64(info.Unit)
	}
}

// compareNodeMemory allows a tenth, because equal machines reserve different amounts at boot.
func compareNodeMemory(_ Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	if s.Evidence == nil {
		return nil
	}
	less, more := min(own.NodeMemory, s.Evidence.NodeMemory), max(own.NodeMemory, s.Evidence.NodeMemory)
	// With a limit on one side only, the fingerprints differ.
	if less == 0 || less >= more/10*9 {
		return nil
	}
	return fingerprint.Differences{"the node's memory, which a container without a limit sizes itself by,"}
}
