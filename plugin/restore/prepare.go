package restore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/devices"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// prepare readies the container for either kind of start, and fills in what c does not know yet.
// An error rules out both restore and capture.
func prepare(c *container) (err error) {
	c.Bundle, err = c.dir.OpenBundle(c.plan, c.result.Runc, c.store)
	if err != nil {
		return err
	}
	staleErr := removeStaleFiles(c.Bundle, c.plan.Settings) // for a container that is refused too
	if err := checkPlan(c.plan, c.Mounts); err != nil {
		return err
	}
	if staleErr != nil {
		return staleErr
	}
	c.names, err = kernel.HostNamesOf(c.Spec)
	if err != nil {
		return err
	}
	c.result.Facts = gatherFacts(*c)
	// This is the capture that follows a cold start unasked, if any does.
	capture := match.Use{Capture: true, Automatic: c.plan.Request.Mode == settings.ModeAuto}
	// Such a container is left as it is. The user still hears of all that is known to stand in its way.
	if len(match.Unsupported(c.result.Facts).List) > 0 {
		return *c.judge(capture)
	}
	// A capture would succeed without the directory, but no clone could be told who it is.
	controlDir, err := openControlDir(c.Bundle)
	if err != nil {
		return err
	}
	controlDir.Close()
	addMissingEnv(c.Spec.Process, c.plan.Settings)
	c.Spec, err = amendSpec(c.result.Runc.SpecFile(), c.Spec, c.dir.CRIUConfig())
	if err != nil {
		return err
	}
	if err := takeFingerprint(c); err != nil {
		return err
	}
	recordFor := match.Use{Capture: c.plan.Request.RestoreFrom == nil, Automatic: capture.Automatic}
	c.result.Evidence = match.Record(c.describe(recordFor))
	c.result.Obstacle = c.judge(capture)
	if c.plan.Keeps() {
		c.result.KeepObstacle = match.Judge(c.describe(match.Use{Capture: true, Kept: true}), snapshot.Evidence{}).Outcome()
	}
	return nil
}

// addMissingEnv is for settings that came from the registry after the daemon had adjusted the container.
func addMissingEnv(process *specs.Process, chosen settings.Container) {
	for name, value := range chosen.MissingEnv(fingerprint.Variables(process.Env)) {
		process.Env = slices.DeleteFunc(process.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		process.Env = append(process.Env, name+"="+value)
	}
}

// checkPlan returns the daemon's refusal, or what has gone wrong between it and containerd.
func checkPlan(plan record.Plan, mounted mounts.List) error {
	switch {
	case plan.Refusal != nil:
		return *plan.Refusal
	case !slices.ContainsFunc(mounted, func(m mounts.Mount) bool { return m.Kind == mounts.Pages }):
		return errors.New("containerd dropped Rekindle's changes to the container, as it does when a plugin is slow; " +
			"the next start tries again")
	case plan.Image.ConfigDigest == "":
		return errors.New("containerd did not tell the digest of the container's image; the next start tries again")
	}
	return nil
}

// gatherFacts adds to the daemon's facts what only the final spec and the shim's call show.
func gatherFacts(c container) snapshot.Facts {
	facts := c.plan.Facts
	_, facts.UserNamespace = kernel.NamespaceOf(c.Spec, specs.UserNamespace)
	facts.HostPID = kernel.SharesNodePIDs(c.Spec)
	facts.Confinement = confinementFacts(c.Spec)
	facts.Hostname = c.names.Host
	facts.Stdin = facts.Stdin || isPipe(os.Stdin)
	facts.Equipped = devices.Equipped(c.Spec)
	facts.InjectedGPU = devices.Injected(c.Spec, c.result.Runc.Runtime, len(facts.GPUs) > 0)
	facts.UnrunHooks = devices.UnrunHooks(c.Spec)
	if !c.call.Restorable() {
		facts.RuncFlags = c.call.Other
	}
	return facts
}

func (c container) describe(use match.Use) match.Container {
	described := c.plan.Describe(c.result, c.Bundle, use)
	described.Resumed = c.resumed
	return described
}

func (c container) judge(use match.Use) *reason.Outcome {
	return match.Judge(c.describe(use), c.result.Evidence).Outcome()
}

func takeFingerprint(c *container) error {
	// The sandbox's bundle lies beside the container's, unless a sandbox service keeps it elsewhere.
	sandbox := runc.Container{Bundle: filepath.Join(filepath.Dir(c.call.Bundle), c.plan.SandboxID)}
	var podSysctls map[string]string
	spec, err := sandbox.Spec()
	if err == nil {
		podSysctls = spec.Linux.Sysctl
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	computed, perPod, err := fingerprint.Compute(fingerprint.Input{
		Spec: c.Spec, Mounts: c.Mounts, PodSysctls: podSysctls, Stdin: isPipe(os.Stdin),
		Uncompared: c.describe(match.Use{}).Uncompared(),
		Pod:        c.plan.Pod, Container: c.plan.Container, ImageDigest: c.plan.Image.ConfigDigest,
		Request: c.plan.Request, Settings: c.plan.Settings, Lifecycle: c.plan.Lifecycle, Node: c.plan.Node, GPUs: gpu.ThisNode,
	})
	if err != nil {
		return err
	}
	c.result.Fingerprint = computed
	c.result.Facts.PerPod = perPod
	return nil
}
