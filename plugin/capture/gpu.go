package capture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/criu/survey"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

// gpuRecord tells whoever comes next how to give a container its GPU back. runc holds its lock while the helper works.
type gpuRecord struct {
	Version record.Version `json:"version"`
	runc.Container
	Cgroup  kernel.Cgroup `json:"cgroup"`
	Saved   gpu.Saved     `json:"saved"`
	Timeout time.Duration `json:"timeout"`
}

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
	r := gpuRecord{
		Container: j.request.Result.Runc, Cgroup: j.freezer, Saved: plan.Saved,
		Timeout: min(timeout, j.manifest.Settings.CheckpointTimeout()),
	}
	lock, err := disk.WriteLocked(j.dir.GPURecord(), r)
	if err != nil {
		return err
	}
	defer lock.Close()
	// Like a dump, it is not called off halfway.
	if err := r.do(gpu.Suspend, lock); err != nil {
		return fmt.Errorf("save the GPU's state: %w", err)
	}
	j.manifest.GPU = &plan.Saved
	return j.checkHolders(gpu.CheckReleased)
}

func (r gpuRecord) do(action gpu.Action, lock *os.File) error {
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	_, err := gpu.Client(r.Lend(lock)).Do(ctx, action, r.Saved)
	return err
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
	// The helper and the driver's own tables need some too.
	needed := bytes + bytes/32 + 32<<20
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

// ReturnGPU gives a container that is not frozen the GPU that a capture has taken, if one has. If that fails, it ends
// the container, whose calls to CUDA would wait for ever while its probes pass. Kubelet then starts it again.
func ReturnGPU(dir record.Dir) error {
	lock, err := disk.Lock(dir.GPURecord())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	r, err := disk.Read[gpuRecord](dir.GPURecord())
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the lock's last holder has seen to it
	}
	if err != nil {
		return err
	}
	// A second try goes on from wherever the first has come to.
	for range 2 {
		if len(r.Cgroup.AllPIDs()) == 0 {
			return os.Remove(dir.GPURecord())
		}
		if err = r.do(gpu.Resume, lock); err == nil {
			return os.Remove(dir.GPURecord())
		}
	}
	err = fmt.Errorf("the container did not get its GPU back after a capture, and so was ended: %w", err)
	return errors.Join(err, r.Cgroup.End(), os.Remove(dir.GPURecord()))
}
