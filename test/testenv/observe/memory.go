package observe

import (
	"fmt"
	"os"
	"strings"
)

// PSS adds up the proportional set sizes of processes, in which a shared page counts once.
func PSS(pids ...int) (bytes int64, err error) {
	for _, pid := range pids {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		if err != nil {
			return 0, err
		}
		_, value, _ := strings.Cut(string(rollup), "\nPss:")
		var kibibytes int64
		if _, err := fmt.Sscan(value, &kibibytes); err != nil {
			return 0, fmt.Errorf("read the PSS of process %d: %w", pid, err)
		}
		bytes += kibibytes << 10
	}
	return bytes, nil
}
