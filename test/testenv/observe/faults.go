package observe

import (
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/rekindle-dev/rekindle/plugin/config"
)

// BreakCRIU puts a shell script, written into dir, in the place of the node's CRIU until repair is
// called. The mount is the node's own, so other environments are not affected.
func BreakCRIU(dir, script string) (repair func(), err error) {
	cfg, err := config.Load(config.Path)
	if err != nil {
		return nil, err
	}
	broken := filepath.Join(dir, "criu")
	if err := os.WriteFile(broken, []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
		return nil, err
	}
	repair = sync.OnceFunc(func() { _ = syscall.Unmount(cfg.CRIU, syscall.MNT_DETACH) })
	return repair, syscall.Mount(broken, cfg.CRIU, "", syscall.MS_BIND, "")
}
