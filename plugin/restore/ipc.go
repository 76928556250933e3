package restore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// ipcObject is a System V shared memory segment, semaphore set or message queue.
type ipcObject struct {
	control uintptr // the system call that removes it
	id      int
}

// claimIPC is needed because CRIU makes the snapshot's System V objects in the pod's namespace,
// where they may collide with others, and where they would outlive a failed restore.
func (r *restoration) claimIPC(context.Context) error {
	if !image.HasSystemVIPC(r.checkout.Dir().Images()) {
		return nil
	}
	namespace := joinedPath(r.Spec, specs.IPCNamespace)
	var existing []ipcObject
	if err := inNamespace(namespace, specs.IPCNamespace, func() (err error) {
		existing, err = listIPC()
		return err
	}); err != nil {
		return err
	}
	if len(existing) > 0 {
		return reason.VolumeConflict.Because("the snapshot has System V IPC objects, and so has the pod already; remove them in preCheckpoint")
	}
	r.onFailure(func() error { return inNamespace(namespace, specs.IPCNamespace, removeIPC) })
	return nil
}

func listIPC() (objects []ipcObject, err error) {
	for kind, control := range map[string]uintptr{"shm": unix.SYS_SHMCTL, "sem": unix.SYS_SEMCTL, "msg": unix.SYS_MSGCTL} {
		table, err := os.ReadFile("/proc/sysvipc/" + kind)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(table)) {
			var key, id int
			if _, err := fmt.Sscan(line, &key, &id); err == nil {
				objects = append(objects, ipcObject{control, id})
			}
		}
	}
	return objects, nil
}

func removeIPC() error {
	objects, err := listIPC()
	for _, object := range objects {
		// IPC_RMID is 0, so it does not matter that semctl takes the command third.
		if _, _, errno := unix.Syscall(object.control, uintptr(object.id), unix.IPC_RMID, unix.IPC_RMID); errno != 0 {
			err = errors.Join(err, fmt.Errorf("remove a System V IPC object: %w", errno))
		}
	}
	return err
}
