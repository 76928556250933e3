package observe

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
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

// InitOf returns the PID of a container's first process.
func InitOf(containerID string) (int, error) {
	pid, err := os.ReadFile("/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + containerID + "/init.pid")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(pid))
}

// Unreclaimable is the memory of a container that is not page cache, with that of any process that traces it, and its children.
func Unreclaimable(containerID string) (int64, error) {
	const kernelStack = 16 << 10
	pid, err := InitOf(containerID)
	if err != nil {
		return 0, err
	}
	cgroup, cgroupErr := kernel.ProcessOf(pid).Freezer()
	memory, memoryErr := cgroup.Memory(pid)
	main, err := task.Of(pid)
	if err := errors.Join(cgroupErr, memoryErr, err); err != nil || main.Number("TracerPid") == 0 {
		return memory.Unreclaimable, err
	}
	tracer, tracerErr := task.Of(main.Number("TracerPid"))
	helpers, err := task.Tree(tracer.HostPID)
	total := memory.Unreclaimable
	for _, t := range helpers {
		total += kernelStack
		for _, field := range []string{"RssAnon", "RssShmem", "VmPTE"} {
			var kibibytes int64
			if _, err := fmt.Sscan(t.Status(field), &kibibytes); err == nil && t.IsMain() {
				total += kibibytes << 10
			}
		}
	}
	return total, errors.Join(tracerErr, err)
}
