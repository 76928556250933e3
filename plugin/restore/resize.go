package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

const longestMeasurement = 10 * time.Second

// BeforeUpdate refuses a memory limit that a clone could not live with. kubelet holds back a limit below
// what a container uses, but it does not see a clone's mapped memory. It lowers the pod's own limit only
// after the containers', and tries a refused resize again, so the resize waits as a cold start's does.
func BeforeUpdate(state record.Root, call runc.Call) error {
	clone, err := state.Container(call.ID).Result()
	if err != nil || !clone.Restored || !resourcesOnStdin(call) {
		return nil
	}
	update, err := peekStdin()
	if err != nil {
		return fmt.Errorf("rekindle: read the container's new resources: %w", err)
	}
	var resources specs.LinuxResources
	if json.Unmarshal(update, &resources) != nil {
		return nil // runc says what is wrong with them
	}
	if resources.Memory == nil || resources.Memory.Limit == nil || *resources.Memory.Limit <= 0 {
		return nil
	}
	if err := checkMemoryLimit(clone, *resources.Memory.Limit); err != nil {
		return fmt.Errorf("rekindle: the memory limit is not lowered to %d MiB: %w", *resources.Memory.Limit>>20, err)
	}
	return nil
}

// resourcesOnStdin knows the spellings of the shims of containerd 2 and 1.7.
func resourcesOnStdin(call runc.Call) bool {
	return slices.Contains(call.Other, "--resources=-") || slices.Equal(call.Other, []string{"--resources", "-"})
}

// peekStdin reads standard input, and puts a copy in its place for the real runtime.
func peekStdin() ([]byte, error) {
	content, err := io.ReadAll(os.Stdin)
	if err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("resources", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	replay := os.NewFile(uintptr(fd), "resources")
	defer replay.Close()
	if _, err := replay.WriteAt(content, 0); err != nil {
		return nil, err
	}
	return content, unix.Dup3(fd, unix.Stdin, 0)
}

func checkMemoryLimit(clone record.Result, limit int64) error {
	pids := kernel.Cgroup(clone.Cgroup).AllPIDs()
	if len(pids) == 0 {
		return nil // it has exited
	}
	memory, err := kernel.Cgroup(clone.Cgroup).Memory(pids[0])
	if err != nil {
		return fmt.Errorf("read the container's memory cgroup: %w", err)
	}
	// A resize of the CPU repeats the memory limit.
	if limit >= memory.Limit {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestMeasurement)
	defer cancel()
	uncharged, err := Uncharged(ctx, clone)
	if err != nil {
		return err
	}
	// The page cache is left out, because the mapped pages may be counted there already.
	needed := memory.Unreclaimable + uncharged
	if uncharged == 0 || limit > needed {
		return nil
	}
	return fmt.Errorf("the container needs %d MiB, of which %d MiB are mapped from its snapshot and are charged to it "+
		"only once it writes them; choose a limit above %[1]d MiB", needed>>20+1, uncharged>>20)
}

// Uncharged measures the memory that a clone maps from its snapshot and has not written. A cold start
// would be charged for it. A clone is not, until it writes, so kubelet does not see it.
func Uncharged(ctx context.Context, clone record.Result) (bytes int64, err error) {
	return kernel.Cgroup(clone.Cgroup).UnwrittenBytes(ctx, settings.PagesMountPoint)
}
