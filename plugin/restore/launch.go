package restore

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

// A launch is a run of runc and CRIU that begins before the images are edited, since their start takes about as long.
// CRIU reads its configuration before any image, so that is a FIFO until the edits are done.
type launch struct {
	container
	hierarchies []kernel.Hierarchy
	workDir     *os.File
	config      fifoFile
	// content is the configuration. It is set before edited is closed.
	content []byte
	edited  chan struct{}
	cancel  context.CancelFunc
	// wait returns the PID of init.
	wait func() (int, error)
}

// newLaunch needs the container's files to be laid in, because runc makes mount points among them.
func newLaunch(
	ctx context.Context, c container, profile appArmor, hierarchies []kernel.Hierarchy, consoleSocket string, undo *undoStack,
) (_ *launch, err error) {
	l := &launch{container: c, hierarchies: hierarchies, edited: make(chan struct{})}
	l.workDir, err = os.Open(string(c.checkout.Dir()))
	if err != nil {
		return nil, err
	}
	l.config, err = newFIFO(c.dir.CRIUConfig(), l.awaitConfig)
	if err != nil {
		return nil, errors.Join(err, l.workDir.Close())
	}
	undo.push(func() error { return endProcesses(c, hierarchies) })
	ctx, l.cancel = context.WithCancel(ctx)
	options := runc.RestoreOptions{
		ImageDir: c.checkout.Dir().Images(), WorkDir: l.workDir.Name(), PIDFile: c.call.PIDFile, ConsoleSocket: consoleSocket,
		OwnKeyring: c.call.WantsKeyring(), CRIUVersion: c.plan.Node.CRIU,
	}
	l.wait = inBackground(func() (int, error) {
		go hastenBreakpoint()
		stop := hastenMigration()
		defer stop()
		return profile.restore(ctx, c.result.Runc, options)
	})
	return l, nil
}

// awaitConfig also puts a plain file in the FIFO's place, since CRIU may read it twice.
func (l *launch) awaitConfig() ([]byte, error) {
	<-l.edited
	plain := l.dir.CRIUConfig() + ".new"
	if err := os.WriteFile(plain, l.content, 0o600); err != nil {
		return l.content, err
	}
	return l.content, os.Rename(plain, l.dir.CRIUConfig())
}

// proceed lets CRIU bring the processes back, and returns the PID of init once they run.
func (l *launch) proceed(ctx context.Context, images editedImages) (int, error) {
	config := criu.Config{Mounts: append(cgroupMounts(l.container, l.hierarchies), images.mounts...)}
	config.LeaveStopped = images.deferred != nil
	if err := renameSources(config.Mounts, l.workDir); err != nil {
		return 0, err
	}
	content, err := config.Content()
	if err != nil {
		return 0, err
	}
	counter, err := carryPIDCounter(l.checkout.Dir().Images(), images.notes.NextPID, cgroupsIn(l.hierarchies))
	if err != nil {
		return 0, err
	}
	l.content = content
	close(l.edited)
	pid, err := l.wait()
	err = counter.finish(err)
	if err != nil || images.deferred == nil {
		return pid, err
	}
	return pid, images.deferred.Apply(ctx, pid)
}

// end ends a runc that still waits, before CRIU could read images that were not edited.
func (l *launch) end() {
	l.cancel()
	_, _ = l.wait() // proceed has told of its error
	if l.content == nil {
		close(l.edited)
	}
	_ = l.config.close() // without its configuration, CRIU has failed
	l.workDir.Close()
}

// inBackground begins work. The function that it returns waits for the result.
func inBackground[T any](work func() (T, error)) func() (T, error) {
	result := sync.OnceValues(func() (value T, err error) {
		err = catchPanic(func() (err error) {
			value, err = work()
			return err
		})
		return value, err
	})
	go result() //nolint:errcheck // the caller gets it
	return result
}
