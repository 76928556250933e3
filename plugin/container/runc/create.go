package runc

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// Create has runc set the container up, to the point at which its program would start, and returns the PID of its init.
// The container has no standard streams. The caller destroys it, after an error too.
func (c Container) Create(ctx context.Context) (int, error) {
	log := filepath.Join(c.Bundle, runcLog)
	cmd := c.command(append(logTo(log), "create", "--no-new-keyring", "--bundle", c.Bundle, "--pid-file", c.pidFile(), c.ID)...)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	err := waitUntil(ctx, cmd)
	if ctx.Err() != nil {
		return 0, fmt.Errorf("runc create did not finish: %w", context.Cause(ctx))
	}
	if err != nil {
		logged, _ := os.ReadFile(log) // without one, err says enough
		return 0, failure("create", err, logged)
	}
	return c.InitPID()
}
