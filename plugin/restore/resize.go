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
	"github.com/rekindle-dev/rekindle/plugin/sleep"
)

const longestMeasurement = 10 * time.Second

// BeforeUpdate refuses a memory limit that a container could not live with. kubelet holds back a limit below what a
// container uses, but it sees neither a clone's mapped memory nor a sleeping pod's. It lowers the pod's own limit only
// after the containers', and tries a refused resize again, so the resize waits as any other pod's does.
func BeforeUpdate(state record.Root, call runc.Call) error {
	plan, err := state.Container(call.ID).Plan()
	if err != nil || !resourcesOnStdin(call) {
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
	if err := checkMemoryLimit(state, plan, *resources.Memory.Limit); err != nil {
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

func checkMemoryLimit(state record.Root, plan record.Plan, limit int64) error {
	result, err := state.Container(plan.ContainerID).Result()
	if err != nil {
		return nil
	}
	pid, err := result.Runc.InitPID()
	if err != nil {
		return nil // it has yet to start
	}
	cgroup, err := kernel.ProcessOf(pid).Freezer()
	if err != nil {
		return nil // it has exited
	}
	memory, err := cgroup.Memory(pid)
	// A resize of the CPU repeats the memory limit.
	if err == nil && limit >= memory.Limit {
		return nil
	}
	slept := sleep.WakeFor(state, plan, "a lower memory limit")
	if !slept && !result.Restored {
		return nil
	}
	memory, err = cgroup.Memory(pid)
	if err != nil {
		return fmt.Errorf("read the container's memory cgroup: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestMeasurement)
	defer cancel()
	uncharged, err := cgroup.UnwrittenBytes(ctx, settings.PagesMountPoint)
	// The page cache is left out, because the mapped pages may be counted there already.
	needed := memory.Unreclaimable + uncharged
	switch {
	case err != nil || limit > needed:
		return err
	case uncharged > 0:
		return fmt.Errorf("the container needs %d MiB, of which %d MiB are mapped from its snapshot and are charged to it "+
			"only once it writes them; choose a limit above %[1]d MiB", needed>>20+1, uncharged>>20)
	case slept:
		return fmt.Errorf("the container needs %d MiB when it is awake; choose a limit above that", needed>>20+1)
	}
	return nil
}

// Uncharged measures the memory that a clone maps from its snapshot and has not written. A cold start
// would be charged for it. A clone is not, until it writes, so kubelet does not see it.
func Uncharged(ctx context.Context, clone record.Result) (bytes int64, err error) {
	return kernel.Cgroup(clone.Cgroup).UnwrittenBytes(ctx, settings.PagesMountPoint)
}
