package kernel

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ipcObject is a System V shared memory segment, semaphore set or message queue.
type ipcObject struct {
	control uintptr // the system call that removes it
	id      int
}

// HasIPCObjects reports whether an IPC namespace has System V objects.
func (n Namespace) HasIPCObjects() (has bool, err error) {
	err = n.run(unix.CLONE_NEWIPC, func() error {
		objects, err := listIPC()
		has = len(objects) > 0
		return err
	})
	return has, err
}

// RemoveIPCObjects removes all System V objects of an IPC namespace.
func (n Namespace) RemoveIPCObjects() error {
	return n.run(unix.CLONE_NEWIPC, func() error {
		objects, err := listIPC()
		for _, object := range objects {
			// IPC_RMID is 0, so it does not matter that semctl takes the command third.
			_, _, errno := unix.Syscall(object.control, uintptr(object.id), unix.IPC_RMID, unix.IPC_RMID)
			if errno != 0 {
				err = errors.Join(err, fmt.Errorf("remove a System V IPC object: %w", errno))
			}
		}
		return err
	})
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
