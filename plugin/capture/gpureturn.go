package capture

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/internal/disk"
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

// ReturnGPU gives a container that is not frozen the GPU that a capture has taken, if one has. If that fails, it ends
// the container, whose calls to CUDA would wait for ever while its probes pass. Kubelet then starts it again.
func ReturnGPU(dir record.Dir) error {
	r, err := disk.Read[gpuRecord](dir.GPURecord())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := r.resume(dir.GPURecord()); err != nil {
		err = fmt.Errorf("the container did not get its GPU back after a capture, and so was ended: %w", err)
		return errors.Join(err, r.Cgroup.End(), os.Remove(dir.GPURecord()))
	}
	return os.Remove(dir.GPURecord())
}

// ReturnGPUs is ReturnGPU for every container of a node whose daemon has ended. It follows [ThawAll].
func ReturnGPUs(records record.Root) error {
	ids, err := records.Containers()
	for _, id := range ids {
		if _, gone := os.Stat(records.Container(id).FreezeRecord()); errors.Is(gone, fs.ErrNotExist) {
			err = errors.Join(err, ReturnGPU(records.Container(id)))
		}
	}
	return err
}

const gpuRetryPeriod = 100 * time.Millisecond

// resume tries until the time is up if the helper cannot be run, as at the pod's limit of processes.
// The driver gets two tries, and the second goes on from wherever the first has come to.
func (r gpuRecord) resume(file string) error {
	lock, err := r.awaitLock(file)
	if err != nil {
		return err
	}
	defer lock.Close()
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	var refusals []error
	for len(r.Cgroup.AllPIDs()) > 0 {
		_, err := gpu.Client(r.Lend(lock)).Do(ctx, gpu.Resume, r.Saved)
		if _, refused := errors.AsType[gpu.DriverError](err); refused {
			refusals = append(refusals, err)
		}
		if err == nil {
			return nil
		}
		if len(refusals) == 2 || ctx.Err() != nil {
			return append(refusals, err)[0]
		}
		time.Sleep(gpuRetryPeriod)
	}
	return nil
}

// awaitLock waits for the helper of a daemon that has died. The container can keep that from ending.
func (r gpuRecord) awaitLock(file string) (*os.File, error) {
	for began := time.Now(); time.Since(began) < r.Timeout; time.Sleep(gpuRetryPeriod) {
		if locked, err := disk.Locked(file); err != nil || !locked {
			return disk.Lock(file)
		}
	}
	return nil, fmt.Errorf("an earlier call to the driver did not end within %v", r.Timeout)
}
