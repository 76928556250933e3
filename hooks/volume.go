package hooks

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Volume is a directory of the caller's that a container is about to mount, with the container's user.
type Volume struct {
	Dir      string
	UID, GID uint32
	Groups   []uint32
	// OverridesModes is set for a user with CAP_DAC_OVERRIDE.
	OverridesModes bool
}

// RemoveFile is like the function of that name, for a container that does not run yet. The path is
// resolved inside the volume.
func (v Volume) RemoveFile(path string) error {
	user := rights{uid: int(v.UID), gid: int(v.GID)}
	for _, group := range v.Groups {
		user.groups = append(user.groups, int(group))
	}
	if v.OverridesModes {
		user.capabilities = fileCapabilities
	}
	ctx, cancel := context.WithTimeout(context.Background(), fileCallTimeout)
	defer cancel()
	c := container{busy: make(chan struct{}, 1)}
	return c.isolated(ctx, func() error {
		root, err := os.OpenFile(v.Dir, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer func() { _ = root.Close() }()
		if err := user.assume(); err != nil {
			return fmt.Errorf("act as user %d: %w", v.UID, err)
		}
		return rootFS(root.Fd()).remove(path)
	})
}
