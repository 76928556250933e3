package edit

import (
	"path"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// The kernel never denies a process a lock that it holds already. So the JVM does, from a hash table of its locks
// by device and inode, which no patch can rehash. Lucene also compares its lock file's time of birth, which no call can set.

// checkJVMLocks returns a [criu.Refusal] if p is a JVM that relies on its table of locks.
func checkJVMLocks(p *image.Process, held namedFiles, locked []uint32, databases []inodeUse) error {
	if !slices.ContainsFunc(p.Areas, func(a image.Area) bool { return path.Base(a.Path) == "libjvm.so" }) {
		return nil
	}
	harmless := map[string]bool{}
	for _, db := range databases { // SQLite takes its own locks
		harmless[db.Path] = true
		harmless[db.Path+"-shm"] = true
	}
	for _, file := range held { // java.util.logging knows the lock of each open log by name
		if !strings.HasSuffix(file.GetName(), ".lck") {
			harmless[file.GetName()+".lck"] = true
		}
	}
	for _, number := range locked {
		if file, ok := held[number]; ok && !harmless[file.GetName()] {
			return criu.Refuse("a JVM holds a lock on %q, and knows its locks by inode, so a clone would grant that lock twice; "+
				"release it in preCheckpoint", file.GetName())
		}
	}
	return nil
}
