package gpu

import (
	"context"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/criu"
)

const nvidiaDevices = "/dev/nvidia"

// CheckClosed returns a [criu.Refusal] if one of the processes has a GPU open.
func CheckClosed(processes []Process) error {
	const later = "capture before it is opened, and open it in postCheckpoint and postRestore"
	for _, p := range processes {
		if device := p.holds(nvidiaDevices); device != "" {
			return criu.Refuse("%v holds the GPU's device %.64q; %s, or set gpu: Checkpoint", p, device, later)
		}
		if device := p.holds("/dev/kfd", "/dev/dri/", "/dev/accel/"); device != "" {
			return criu.Refuse("%v holds the GPU's device %.64q; %s, since gpu: Checkpoint is only for NVIDIA's", p, device, later)
		}
	}
	return nil
}

// CheckReleased is CheckClosed for processes whose state the driver has saved.
func CheckReleased(processes []Process) error {
	for _, p := range processes {
		if device := p.holds(nvidiaDevices); device != "" {
			return criu.Refuse("%v holds %.64q other than through CUDA, as NVML or a child that has forked without exec does; "+
				"close it in preCheckpoint, or start children with spawn", p, device)
		}
	}
	return CheckClosed(processes)
}

// A Plan is what a Suspend would save.
type Plan struct {
	Saved
	// Bytes is the most that the processes' memory would grow by.
	Bytes int64
	// Generators names those whose state would be saved with it.
	Generators []string
}

// Prepare returns a [criu.Refusal] for all that is known to make the driver fail, since a failed checkpoint can leave a
// process unusable. It changes nothing. A plan without PIDs means that no process uses CUDA.
func (run Client) Prepare(ctx context.Context, processes []Process) (plan Plan, _ error) {
	for _, p := range processes {
		if p.Library == "" || p.holds(nvidiaDevices) == "" {
			continue
		}
		if len(plan.PIDs) > 0 && (p.Library != plan.Library || p.JobFile != plan.JobFile) {
			return plan, criu.Refuse("%v has another libcuda or %s than process %d; give all the same", p, JobVariable, plan.PIDs[0])
		}
		plan.Library = p.Library
		plan.JobFile = p.JobFile
		plan.PIDs = append(plan.PIDs, p.PID)
	}
	if len(plan.PIDs) == 0 {
		return plan, CheckReleased(processes)
	}
	found, err := run.Do(ctx, Survey, plan.Saved)
	if err != nil {
		return plan, err
	}
	return plan.complete(found, processes)
}

func (plan Plan) complete(found Reply, processes []Process) (Plan, error) {
	if err := checkDevices(found, plan.JobFile); err != nil {
		return plan, err
	}
	plan.PIDs = slices.DeleteFunc(plan.PIDs, func(pid int) bool { return !slices.Contains(found.PIDs, pid) })
	plan.GPUs = uuidsOf(found.Devices)
	for _, device := range found.Devices {
		const aboveAnyGPU = 1 << 50
		plan.Bytes += int64(min(device.Used, aboveAnyGPU))
	}
	var others []Process
	for _, p := range processes {
		if !slices.Contains(plan.PIDs, p.PID) {
			others = append(others, p)
			continue
		}
		if err := checkUse(p, found); err != nil {
			return plan, err
		}
		plan.Generators = append(plan.Generators, p.Generators...)
	}
	plan.Generators = slices.Compact(slices.Sorted(slices.Values(plan.Generators)))
	return plan, CheckReleased(others)
}

func checkDevices(found Reply, jobFile string) error {
	const (
		maxGPUs   = 64
		otherwise = "or capture before the GPU is opened, with gpu: Closed"
	)
	switch {
	case !found.Driver.AtLeast(LeastDriver):
		return criu.Refuse("driver %.32q cannot save a GPU's state; upgrade to %d, %s", found.Driver, MovingDriver, otherwise)
	case len(found.Devices) > maxGPUs:
		return criu.Refuse("the container has over %d GPUs; give it fewer", maxGPUs)
	case slices.ContainsFunc(found.Devices, func(d Device) bool { return d.Virtual }):
		return criu.Refuse("the driver cannot save the state of a vGPU; use a whole GPU, %s", otherwise)
	case slices.ContainsFunc(found.Devices, func(d Device) bool { return d.Partitioned }):
		return criu.Refuse("the driver cannot save the state of a MIG instance; use a whole GPU, %s", otherwise)
	case len(found.Devices) > 1 && (!found.Driver.AtLeast(jobDriver) || jobFile == ""):
		return criu.Refuse("the state of several GPUs takes driver %d, and a program that runs under cuda-checkpoint --launch-job; "+
			"use those, %s", jobDriver, otherwise)
	case strings.HasPrefix(jobFile, "/proc/"):
		return criu.Refuse("%s names %.64q, which a clone would not have; copy that file, and name the copy", JobVariable, jobFile)
	}
	return nil
}

func checkUse(p Process, found Reply) error {
	// The driver maps this much for itself in each context. Managed memory comes on top.
	const ownUnified = 2 << 20
	rdma := p.holds("/dev/infiniband/", "/dev/gdrdrv")
	switch {
	case p.Unified > ownUnified*uint64(len(found.Devices)):
		return criu.Refuse("%v has managed memory, which the driver cannot save; free it in preCheckpoint", p)
	case p.MPSDirectory != "":
		return criu.Refuse("%v shares its GPU through MPS, which the driver cannot save; give it a whole GPU", p)
	case rdma != "":
		return criu.Refuse("%v holds %.64q, and the driver cannot save RDMA; close it in preCheckpoint", p, rdma)
	case p.holds("/dev/shm/cuda.shm.") != "" && (!found.Driver.AtLeast(ipcDriver) || p.JobFile == ""):
		return criu.Refuse("%v uses CUDA IPC, which takes driver %d and cuda-checkpoint --launch-job; "+
			"use those, or close its handles in preCheckpoint", p, ipcDriver)
	}
	p.Devices = slices.DeleteFunc(slices.Clone(p.Devices), func(d string) bool { return strings.HasPrefix(d, nvidiaDevices) })
	return CheckClosed([]Process{p})
}
