package restore

import (
	"context"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// claimIPC is needed because CRIU makes the snapshot's System V objects in the pod's namespace,
// where they may collide with others, and where they would outlive a failed restore.
func (r *restoration) claimIPC(context.Context) error {
	if !image.HasSystemVIPC(r.checkout.Dir().Images()) {
		return nil
	}
	namespace, _ := kernel.NamespaceOf(r.Spec, specs.IPCNamespace)
	taken, err := namespace.HasIPCObjects()
	if err != nil {
		return err
	}
	if taken {
		return reason.VolumeConflict.Because("the snapshot has System V IPC objects, and so has the pod already; remove them in preCheckpoint")
	}
	r.onFailure(namespace.RemoveIPCObjects)
	return nil
}
