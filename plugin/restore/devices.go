package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/devices"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// equipment is what a cold start of this container would have been given with its devices.
type equipment struct {
	edit.Equipment
	// mounts are the hooks', for CRIU to bind. They go with the checkout's work directory.
	mounts []criu.ExternalMount
}

// equip gives a container with devices what `runc restore` leaves out. It has runc create the container as for a cold
// start, so that the hooks find all as they expect it. It keeps what was made, and ends the container before its program runs.
func equip(ctx context.Context, c container, hierarchies []kernel.Hierarchy, undo *undoStack) (made equipment, err error) {
	if !c.result.Facts.Equipped {
		return made, nil
	}
	trial := c.result.Runc
	trial.Bundle = filepath.Join(string(c.checkout.Dir()), "trial")
	if err := writeTrialSpec(c, trial.SpecFile()); err != nil {
		return made, err
	}
	end := sync.OnceValue(func() error { return trial.Destroy(cgroupsIn(hierarchies)) })
	undo.push(end)
	pid, err := trial.Create(ctx)
	if err != nil {
		return made, criu.EnvironmentError(fmt.Sprint("set up the container's devices: ", err))
	}
	created := c.Created(pid)
	baseline, err := created.Baseline()
	if err != nil {
		return made, declineRefusal(err)
	}
	made.Equipment = baseline.Equipment
	made.mounts, err = created.KeepMounts(baseline, filepath.Join(string(c.checkout.Dir()), "hooks"))
	return made, errors.Join(err, end(), c.dir.WriteBaseline(baseline, nil))
}

// writeTrialSpec leaves out the terminal, and the hooks that `runc restore` runs or that belong to the container's end.
func writeTrialSpec(c container, file string) error {
	document, err := readDocument(c.result.Runc.SpecFile())
	if err != nil {
		return err
	}
	child(document, "root")["path"] = c.Rootfs
	child(document, "process")["terminal"] = false
	document["hooks"] = object{"createContainer": child(document, "hooks")["createContainer"]}
	// In the pod's PID namespace, it might take an ID that the clone needs.
	namespaces := slices.Clone(c.Spec.Linux.Namespaces)
	for i := range namespaces {
		if namespaces[i].Type == specs.PIDNamespace {
			namespaces[i].Path = ""
		}
	}
	child(document, "linux")["namespaces"] = namespaces
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return disk.Write(file, document)
}

// fitTo edits the images. A snapshot of format 1 lists no equipment, and fits only a container with the very same devices.
func (e equipment) fitTo(c container, snap store.Snapshot) error {
	dir := c.checkout.Dir()
	source, err := disk.Read[edit.Equipment](dir.Equipment())
	if errors.Is(err, fs.ErrNotExist) && c.result.Fingerprint.HasSameDevices(snap.Fingerprint) {
		return nil
	}
	if err != nil {
		return err
	}
	return declineRefusal(edit.Reequip(dir.Images(), source, e.Equipment))
}

func declineRefusal(err error) error {
	if refusal, ok := errors.AsType[criu.Refusal](err); ok {
		return declined{reason.Unsupported.Because("%v", refusal)}
	}
	return err
}

// noteBaseline records what runc and the hooks have made in a container that is about to start cold.
func noteBaseline(dir record.Dir, result record.Result, snapshots store.Store) {
	if !result.Facts.Equipped || result.Fingerprint == nil {
		return
	}
	var baseline devices.Baseline
	err := catchPanic(func() error {
		plan, planErr := dir.Plan()
		pid, pidErr := result.Runc.InitPID()
		bundle, err := dir.OpenBundle(plan, result.Runc, snapshots)
		if err := errors.Join(planErr, pidErr, err); err != nil {
			return err
		}
		baseline, err = bundle.Created(pid).Baseline()
		return err
	})
	_ = dir.WriteBaseline(baseline, err) // without the record, it is not captured
}

// adoptGPUs moves the state that the clone has in its memory to its own GPUs. Until then its calls to CUDA wait.
func adoptGPUs(ctx context.Context, c container, saved *gpu.Saved) error {
	if saved == nil {
		return nil
	}
	if _, err := gpu.Client(c.result.Runc.Lend(nil)).Do(ctx, gpu.Adopt, *saved); err != nil {
		return fmt.Errorf("bring back the GPU's state: %w", err)
	}
	return nil
}
