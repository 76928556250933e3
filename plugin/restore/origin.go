package restore

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// logOrigin says where a clone's start-up messages are, since its log has none. It writes to standard error,
// as the output may be data.
func logOrigin(c container, snap store.Snapshot) {
	if snap.Log == snapshot.JSONLog || c.Spec.Process.Terminal || !isPipe(os.Stderr) {
		return
	}
	taken := snap.Created.UTC().Format(time.RFC3339)
	line := fmt.Sprintf("%s%s, taken of pod %.253q at %s", snapshot.OriginPrefix, snap.ID, snap.Pod, taken)
	if snap.Log != snapshot.TextLog { // what it logs later may still be all JSON
		quoted, _ := json.Marshal(line) // a string always encodes
		line = fmt.Sprintf(`{"level":"info","msg":%s}`, quoted)
	}
	// Opened anew, so that a pipe which the clone has filled does not hold up its start.
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", unix.Stderr), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		_, _ = unix.Write(fd, []byte(line+"\n")) // the line is a courtesy
		_ = unix.Close(fd)
	}
}
