package restore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/runc"
	"github.com/rekindle-dev/rekindle/plugin/volume"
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
	case !slices.ContainsFunc(c.Mounts, func(m volume.Mount) bool { return m.Kind == volume.Pages }):
		return errors.New("containerd dropped Rekindle's changes to the container, as it does when a plugin is slow; the next start tries again")
	case c.plan.Image.ConfigDigest == "":
		return errors.New("containerd did not tell the digest of the container's image; the next start tries again")
	case stale != nil:
		return stale
	}
	if err := c.checkSupported(); err != nil {
		return err
	}
	// A capture would succeed without it, but no clone could be told who it is.
	controlDir, err := c.openControlDir()
	if err != nil {
		return err
	}
	controlDir.Close()
	if err := amendSpec(c.result.Runc.SpecFile(), c.Spec, c.dir.CRIUConfig()); err != nil {
		return err
	}
	return c.takeFingerprint()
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
		Spec: c.Spec, Mounts: c.Mounts, PodSysctls: podSysctls, Stdin: isPipe(os.Stdin),
		Pod: c.plan.Pod, Container: c.plan.Container, ImageDigest: c.plan.Image.ConfigDigest,
		Request: c.plan.Request, Settings: c.plan.Settings, Lifecycle: c.plan.Lifecycle, Node: c.plan.Node,
	})
	c.result.Fingerprint, c.result.PerPod = computed, perPod
	c.result.Obstacle = fingerprint.PerPodObstacle(perPod, c.plan.Settings.PerPodEnv)
	return err
}
