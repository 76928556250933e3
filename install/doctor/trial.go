package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/capture"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/restore"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// trialScript draws a token, and says it again once it has been told of a restore.
const trialScript = `cd ` + settings.ControlDir + `
read token </proc/sys/kernel/random/uuid
echo $token >drawn
until [ -e restored ]; do sleep 0.1; done
echo $token >remembered
exec sleep 120`

// trialSettings vouch for the node's own programs, which stand in for an image, whatever shell they have.
var trialSettings = fmt.Sprintf(`
name: shell
checkpointReadinessProbe: {file: {path: %[1]s/drawn}}
lifecycle: {postRestore: {file: {path: %[1]s/restored}}}
allow: [SharedRandom]
ignoreVolumes: [%[2]s]`, settings.ControlDir, strings.Join(programDirs, ", "))

// A trial plays containerd and the daemon for one pod, with a store and records of its own.
type trial struct {
	dir     string
	cfg     config.Config
	node    fingerprint.Node
	systemd bool

	sandboxID  string
	sandboxPID int
	containers []runc.Container
}

func (t *trial) run(ctx context.Context) (verdict string, err error) {
	if err := t.startSandbox(ctx); err != nil {
		return "", fmt.Errorf("start a sandbox: %w", err)
	}
	source, pid, err := t.start(ctx)
	if err != nil {
		return "", fmt.Errorf("start a container: %w", err)
	}
	drawn, err := t.await(ctx, source, "drawn")
	if err != nil {
		return "", err
	}
	freeze, err := t.capture(ctx, source, pid)
	if err != nil {
		return "", fmt.Errorf("capture a container: %w", err)
	}
	clone, _, err := t.start(ctx)
	if err != nil {
		return "", fmt.Errorf("start a second container: %w", err)
	}
	result, err := t.records(clone).Result()
	if err != nil || !result.Restored {
		return "", fmt.Errorf("restore a container: %w", errors.Join(err, result.Outcome))
	}
	remembered, err := t.await(ctx, clone, "remembered")
	if err != nil || remembered != drawn {
		return "", errors.Join(errors.New("the restored process does not remember what its source drew"), err)
	}
	return fmt.Sprintf("a container was frozen for %v, and restored in %v",
		freeze.Round(time.Millisecond), result.Duration.Round(time.Millisecond)), nil
}

func (t *trial) records(p record.Plan) record.Dir {
	return record.Root(t.cfg.StateDir).Container(p.ContainerID)
}

func (t *trial) startSandbox(ctx context.Context) error {
	t.sandboxID = newID()
	call, err := t.bundle(t.sandboxID, "exec sleep 300")
	if err == nil {
		t.sandboxPID, err = t.startCold(ctx, call)
	}
	return err
}

// start starts a container as the daemon and the runtime would, and returns the PID of one that is cold.
func (t *trial) start(ctx context.Context) (p record.Plan, pid int, err error) {
	p = record.Plan{
		ContainerID: newID(), SandboxID: t.sandboxID, Container: "shell", Node: t.node,
		Image: snapshot.Image{ConfigDigest: "self-test"},
		Pod:   fingerprint.Pod{Name: "rekindle-self-test", Namespace: "rekindle-self-test", UID: t.sandboxID},
	}
	if p.Request, err = settings.Parse(map[string]string{settings.AnnotationContainers: trialSettings}); err != nil {
		return p, 0, err
	}
	if p.Settings, err = p.Request.Containers[0].Resolve(nil); err != nil {
		return p, 0, err
	}
	records := t.records(p)
	checkout := store.Store(t.cfg.StoreDir).Checkout(p.ContainerID)
	if err := records.MountControlDir(); err != nil {
		return p, 0, err
	}
	if err := records.WritePlan(p); err != nil {
		return p, 0, err
	}
	if err := checkout.Create(); err != nil {
		return p, 0, err
	}
	call, err := t.bundle(p.ContainerID, trialScript,
		bind(records.ControlDir(), settings.ControlDir, "rw"), bind(checkout.PagesDir(), settings.PagesMountPoint, "ro"))
	if err != nil {
		return p, 0, err
	}
	restored, err := restore.Create(t.cfg, call)
	if err != nil {
		return p, 0, err
	}
	if restored {
		_, err = restore.Start(record.Root(t.cfg.StateDir), store.Store(t.cfg.StoreDir), call)
		return p, 0, err
	}
	pid, err = t.startCold(ctx, call)
	return p, pid, err
}

// await returns a line that the container writes.
func (t *trial) await(ctx context.Context, p record.Plan, name string) (line string, err error) {
	err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		content, _ := os.ReadFile(filepath.Join(t.records(p).ControlDir(), name)) // it is yet to come
		line = string(content)
		return slices.Contains(content, '\n'), nil
	})
	if err != nil {
		return "", fmt.Errorf("wait for the container to write %s: %w", name, err)
	}
	return line, nil
}

func (t *trial) capture(ctx context.Context, p record.Plan, pid int) (freeze time.Duration, err error) {
	result, err := t.records(p).Result()
	if err != nil {
		return 0, err
	}
	if result.Obstacle != nil {
		return 0, *result.Obstacle
	}
	capturer := capture.New(record.Root(t.cfg.StateDir), store.Store(t.cfg.StoreDir), store.Quota{Bytes: 1 << 30})
	if err := capturer.Recover(); err != nil {
		return 0, err
	}
	job := capturer.NewJob(capture.Request{
		Plan: p, Result: result, Target: p.Target(pid, specs.User{}, result.Runc), Automatic: true,
		Standing: func(bool) match.Standing {
			return match.Standing{Limits: fingerprint.LimitsOf(&specs.LinuxResources{})}
		},
	})
	defer func() { err = errors.Join(err, job.Close(false)) }()
	for _, step := range []func(context.Context) error{job.Check, job.Wait, job.Quiesce} {
		if err := step(ctx); err != nil {
			return 0, err
		}
	}
	frozenAt := time.Now()
	dumpErr := job.Dump()
	if err := errors.Join(dumpErr, job.Thaw()); err != nil {
		return 0, err
	}
	freeze = time.Since(frozenAt)
	_, err = job.Commit()
	return freeze, err
}
