package restore

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// endProcesses undoes a launch, and what the clone has done since. The files that hooks left go with the identity file.
func endProcesses(c container, hierarchies []kernel.Hierarchy) error {
	err := c.result.Runc.Destroy(cgroupsIn(hierarchies))
	if removeErr := os.Remove(c.call.PIDFile); !errors.Is(removeErr, os.ErrNotExist) {
		err = errors.Join(err, removeErr)
	}
	// What runc and the clone printed would be taken for the cold start's output.
	saveOutput(restoreLog(c.checkout))
	removeBoundSockets(c)
	return err
}

func restoreLog(checkout store.Checkout) string {
	return filepath.Join(string(checkout.Dir()), criu.RestoreLog)
}

func cgroupsIn(hierarchies []kernel.Hierarchy) (cgroups []kernel.Cgroup) {
	for _, h := range hierarchies {
		cgroups = append(cgroups, h.Cgroup)
	}
	return cgroups
}

// cgroupMounts returns the mounts through which the container reads its own limits on cgroup v1.
// Left alone, `runc restore` mounts runc's cgroups there, and a JVM or Go runtime would see no limit.
func cgroupMounts(c container, hierarchies []kernel.Hierarchy) (view []criu.ExternalMount) {
	at := slices.IndexFunc(c.Spec.Mounts, func(m specs.Mount) bool { return m.Type == "cgroup" })
	_, namespaced := kernel.NamespaceOf(c.Spec, specs.CgroupNamespace)
	if at < 0 || c.plan.Node.CgroupVersion != 1 || namespaced {
		return nil
	}
	for _, h := range hierarchies {
		destination := filepath.Join(c.Spec.Mounts[at].Destination, filepath.Base(h.MountPoint))
		view = append(view, criu.ExternalMount{Destination: destination, Source: string(h.Cgroup)})
	}
	return view
}

// adopt gives the clone its own pod's OOM score, and returns the cgroup that freezes it.
func adopt(pid int, oomScore *int) (kernel.Cgroup, error) {
	cgroup, err := kernel.ProcessOf(pid).Freezer()
	if err == nil && oomScore != nil {
		err = cgroup.SetOOMScore(pid, *oomScore)
	}
	if errors.Is(err, os.ErrProcessDone) || errors.Is(err, os.ErrNotExist) {
		return "", errExited
	}
	return cgroup, err
}

var errExited = errors.New("the process exited right after its restore; " +
	"check how it bears closed connections, and its postRestore")

func runPostRestore(ctx context.Context, c container, actions []hooks.Action, pid int) error {
	if c.plan.Facts.Bake {
		return nil // it would begin real work, and be deleted in the middle of it
	}
	target := c.plan.Target(pid, c.Spec.Process.User, c.result.Runc)
	for _, action := range actions {
		err := action.Run(ctx, target, hooks.Restored)
		if errors.Is(err, os.ErrProcessDone) {
			return errExited
		}
		if err != nil {
			return reason.PostRestoreFailed.Because("postRestore did not succeed within restoreTimeoutSeconds: %v; "+
				"check that the application handles it", err)
		}
	}
	return nil
}

// lookAtWaiters prepares [Start] to undo what the freeze does to calls. Only a clone that has run actions has old ones.
func lookAtWaiters(cgroup kernel.Cgroup, ranActions bool) (waiters blocked.Waiters) {
	if ranActions || blocked.FreezeHidesCalls {
		waiters = blocked.Look(cgroup.AllPIDs(), blocked.Freeze)
	}
	if ranActions {
		waiters.Backdate()
	}
	return waiters
}

// freezeUntilStart is needed because a clone that is done at once would end before containerd has
// started it, and lose its exit code.
func freezeUntilStart(cgroup kernel.Cgroup, pid int) error {
	if err := cgroup.Freeze(); err != nil {
		return err
	}
	if !slices.Contains(cgroup.PIDs(), pid) {
		return errExited
	}
	return nil
}
