package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

const longestMeasurement = 10 * time.Second

// BeforeUpdate refuses a memory limit that a clone could not live with. kubelet holds back a limit below
// what a container uses, but it does not see a clone's mapped memory. It lowers the pod's own limit only
// after the containers', and tries a refused resize again, so the resize waits as a cold start's does.
func BeforeUpdate(cfg config.Config, call runc.Call) error {
	clone, err := record.Root(cfg.StateDir).Container(call.ID).Result()
	if err != nil || !clone.Restored() || !resourcesOnStdin(call) {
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
	pids := cgroup(clone.Cgroup).allPIDs()
	if len(pids) == 0 {
		return nil // it has exited
	}
	memory, err := readMemory(cgroup(clone.Cgroup), pids[0])
	if err != nil {
		return fmt.Errorf("read the container's memory cgroup: %w", err)
	}
	// A resize of the CPU repeats the memory limit.
	if limit >= memory.limit {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestMeasurement)
	defer cancel()
	uncharged, err := Uncharged(ctx, clone)
	if err != nil {
		return err
	}
	needed := memory.unreclaimable + uncharged
	if uncharged == 0 || limit > needed {
		return nil
	}
	return fmt.Errorf("the container needs %d MiB, of which %d MiB are mapped from its snapshot and are charged to it "+
		"only once it writes them; choose a limit above %[1]d MiB", needed>>20+1, uncharged>>20)
}

// cgroupMemory is a memory cgroup's state, in bytes.
type cgroupMemory struct {
	limit int64
	// unreclaimable leaves out the page cache, where the mapped pages may be counted already.
	unreclaimable int64
}

// readMemory takes the container's freezer cgroup, and one of its processes.
func readMemory(group cgroup, pid string) (cgroupMemory, error) {
	limitFile, usageFile, statPrefix := "memory.max", "memory.current", ""
	if group.v1() {
		limitFile, usageFile, statPrefix = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
		var err error
		group, err = memoryCgroup(filepath.Join("/proc", pid, "cgroup"))
		if err != nil {
			return cgroupMemory{}, err
		}
	}
	limit, limitErr := readBytes(group.file(limitFile))
	usage, usageErr := readBytes(group.file(usageFile))
	stat, statErr := os.ReadFile(group.file("memory.stat"))
	cache := counter(stat, statPrefix+"active_file") + counter(stat, statPrefix+"inactive_file")
	return cgroupMemory{limit: limit, unreclaimable: max(usage-cache, 0)}, errors.Join(limitErr, usageErr, statErr)
}

func readBytes(path string) (int64, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	text := strings.TrimSpace(string(content))
	if text == "max" {
		return math.MaxInt64, nil
	}
	return strconv.ParseInt(text, 10, 64)
}

// counter reads a value from the kernel's lines of a name and a number. One that is missing is zero.
func counter(lines []byte, name string) int64 {
	for line := range strings.Lines(string(lines)) {
		if text, ok := strings.CutPrefix(line, name+" "); ok {
			value, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			return value
		}
	}
	return 0
}
