package restore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// prepare readies the container for either kind of start, and takes its fingerprint. An error
// rules out both restore and capture.
func (c *creation) prepare() (err error) {
	if c.Bundle, err = c.dir.OpenBundle(c.plan, c.result.Runc, c.store); err != nil {
		return err
	}
	stale := c.removeStaleFiles()
	switch {
	case c.plan.Refusal != nil:
		return *c.plan.Refusal
	case !slices.ContainsFunc(c.Mounts, func(m mounts.Mount) bool { return m.Kind == mounts.Pages }):
		return errors.New("containerd dropped Rekindle's changes to the container, as it does when a plugin is slow; the next start tries again")
	case c.plan.Image.ConfigDigest == "":
		return errors.New("containerd did not tell the digest of the container's image; the next start tries again")
	case stale != nil:
		return stale
	}
	c.result.Facts = c.facts()
	// Such a container is left as it is. The user still hears of all that is known to stand in its way.
	if len(match.Unsupported(c.result.Facts).List) > 0 {
		return *c.judge(c.plannedCapture())
	}
	// A capture would succeed without it, but no clone could be told who it is.
	controlDir, err := c.openControlDir()
	if err != nil {
		return err
	}
	controlDir.Close()
	amended, err := amendSpec(c.result.Runc.SpecFile(), c.Spec, c.dir.CRIUConfig())
	if err != nil {
		return err
	}
	c.Spec = amended
	if err := c.takeFingerprint(); err != nil {
		return err
	}
	automatic := c.plan.Request.Mode == settings.ModeAuto
	c.result.Evidence = match.Record(c.describe(match.Use{Capture: c.plan.Request.RestoreFrom == nil, Automatic: automatic}))
	c.result.Obstacle = c.judge(c.plannedCapture())
	return nil
}

// plannedCapture is the kind of capture that follows a cold start unasked, if any does.
func (c *creation) plannedCapture() match.Use {
	return match.Use{Capture: true, Automatic: c.plan.Request.Mode == settings.ModeAuto}
}

func (c *creation) describe(use match.Use) match.Container {
	return c.plan.Describe(c.result, c.Bundle, use)
}

func (c *creation) judge(use match.Use) *reason.Outcome {
	return match.Judge(c.describe(use), c.result.Evidence).Outcome()
}

func (c *creation) takeFingerprint() error {
	// The sandbox's bundle lies beside the container's, unless a sandbox service keeps it elsewhere.
	sandbox := runc.Container{Bundle: filepath.Join(filepath.Dir(c.call.Bundle), c.plan.SandboxID)}
	var podSysctls map[string]string
	if spec, err := sandbox.Spec(); err == nil {
		podSysctls = spec.Linux.Sysctl
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	computed, perPod, err := fingerprint.Compute(fingerprint.Input{
		Spec: c.Spec, Mounts: c.Mounts, PodSysctls: podSysctls, Stdin: isPipe(os.Stdin), Uncompared: c.describe(match.Use{}).Uncompared(),
		Pod: c.plan.Pod, Container: c.plan.Container, ImageDigest: c.plan.Image.ConfigDigest,
		Request: c.plan.Request, Settings: c.plan.Settings, Lifecycle: c.plan.Lifecycle, Node: c.plan.Node,
	})
	if err != nil {
		return err
	}
	c.result.Fingerprint, c.result.Facts.PerPod = computed, perPod
	return nil
}
