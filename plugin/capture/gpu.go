package capture

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/criu/survey"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// releaseGPU leaves the processes without an open GPU, or refuses them. It comes before the freeze, since the driver
// works through a thread in each. [ReturnGPU] undoes it.
func (j *Job) releaseGPU(ctx context.Context) error {
	if len(j.bundle.Spec.Linux.Devices) == 0 {
		return nil
	}
	if j.manifest.Settings.GPU != settings.GPUCheckpoint {
		return j.checkHolders(gpu.CheckClosed)
	}
	plan, err := j.planGPU(ctx)
	if err != nil || len(plan.PIDs) == 0 {
		return err
	}
	// A GPU takes and gives gigabytes in a second. The first half minute is for a driver that has to wake up.
	const slowestBytesPerSecond = 100 << 20
	timeout := 30*time.Second + time.Duration(plan.Bytes/slowestBytesPerSecond)*time.Second
	r := gpuRecord{Container: j.request.Result.Runc, Cgroup: j.freezer, Saved: plan.Saved, Timeout: timeout}
	lock, err := disk.WriteLocked(j.dir.GPURecord(), r)
	if err != nil {
		return err
	}
	defer lock.Close()
	// Like a dump, it is not called off halfway.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(timeout, j.manifest.Settings.CheckpointTimeout()))
	defer cancel()
	if _, err := gpu.Client(r.Lend(lock)).Do(ctx, gpu.Suspend, r.Saved); err != nil {
		return fmt.Errorf("save the GPU's state: %w", err)
	}
	j.manifest.GPU = &plan.Saved
	return j.checkHolders(gpu.CheckReleased)
}

func (j *Job) checkHolders(check func([]gpu.Process) error) error {
	return survey.Foresee(func() error {
		processes, err := gpu.Scan(j.request.Target.PID)
		if err != nil {
			return err
		}
		return check(processes)
	})
}

// planGPU has every check that can come before the lock.
func (j *Job) planGPU(ctx context.Context) (gpu.Plan, error) {
	const longestSurvey = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, longestSurvey)
	defer cancel()
	processes, err := gpu.Scan(j.request.Target.PID)
	if err != nil {
		return gpu.Plan{}, err
	}
	plan, err := gpu.Client(j.request.Result.Runc.Lend(nil)).Prepare(ctx, processes)
	if err != nil || len(plan.PIDs) == 0 {
		return plan, err
	}
	j.standing.Generators = plan.Generators
	if err := j.judge(); err != nil {
		return plan, err
	}
	if err := j.checkRoomFor(plan.Bytes); err != nil {
		return plan, err
	}
	return plan, j.checkSize(j.freezer.AllPIDs(), plan.Bytes)
}

// checkRoomFor keeps the copy of the device's memory from ending in a kill for want of memory.
func (j *Job) checkRoomFor(bytes int64) error {
	// The driver's own tables need some too, and so does the helper when it starts CUDA.
	needed := bytes + bytes/32 + 512<<20
	memory, err := j.freezer.Memory(j.request.Target.PID)
	if err != nil {
		return err
	}
	if memory.Limit-memory.Unreclaimable < needed {
		return criu.Refuse("the %d MiB on the GPU do not fit under the container's memory limit; raise that to %d MiB, "+
			"or free some in preCheckpoint", bytes>>20, (memory.Unreclaimable+needed)>>20+1)
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	node, err := proc.Meminfo()
	if err == nil && int64(*node.MemAvailableBytes) < needed {
		return criu.Refuse("the %d MiB on the GPU do not fit into the node's free memory; request that much more memory, "+
			"or free some in preCheckpoint", bytes>>20)
	}
	return err
}
