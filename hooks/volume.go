package hooks

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

// Volume is a directory on the node that a container is about to mount, with the container's user.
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
	user := rightsOf(v.UID, v.GID, v.Groups)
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
		defer root.Close()
		return user.use(root, func(root rootFS) error { return root.remove(path) })
	})
}
