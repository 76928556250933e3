package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/hooks"
)

const (
	probeField         = "checkpointReadinessProbe"
	preCheckpointField = "lifecycle.preCheckpoint"
)

// Resolve checks the settings and returns a deep copy with defaults filled in and port names turned
// into numbers. Resolved settings that mean the same marshal to the same JSON. The error is an [*Error].
func (s Container) Resolve(ports map[string]uint16) (Container, error) {
	if err := s.resolve(ports); err != nil {
		return Container{}, inContainer(s.Name, err)
	}
	return s, nil
}

func (s *Container) resolve(ports map[string]uint16) error {
	if err := s.normalize(); err != nil {
		return err
	}
	if err := s.checkWhole(); err != nil {
		return err
	}
	s.fillDefaults()
	return s.resolveHooks(ports)
}

// Defaults returns the final settings of a container that has none of its own.
func Defaults(name string) Container {
	s := Container{Name: name}
	s.fillDefaults()
	return s
}

// CheckPorts is the part of Resolve that needs the ports, for settings that are yet to be merged.
func (s Container) CheckPorts(ports map[string]uint16) error {
	return inContainer(s.Name, s.resolveHooks(ports))
}

func (s *Container) fillDefaults() {
	s.OnRestoreFailure = cmp.Or(s.OnRestoreFailure, ColdStart)
	s.Memory = cmp.Or(s.Memory, MemoryAuto)
	s.CheckpointTimeoutSeconds = cmp.Or(s.CheckpointTimeoutSeconds, defaultCheckpointTimeoutSeconds)
	s.RestoreTimeoutSeconds = cmp.Or(s.RestoreTimeoutSeconds, defaultRestoreTimeoutSeconds)
	s.Lifecycle.PostCheckpoint = cmp.Or(s.Lifecycle.PostCheckpoint, s.preset().release)
	// Naming the default or the file changes nothing, so it must not change the fingerprint either.
	if s.GPU == GPUClosed {
		s.GPU = ""
	}
	if s.preset().implies(s.Lifecycle.PostRestore) {
		s.Lifecycle.PostRestore = nil
	}
}

// replaceHooks puts the probe and each action through a function, and names the field of a mistake.
func (s *Container) replaceHooks(
	probe func(*hooks.Probe) (*hooks.Probe, error), action func(*hooks.Action) (*hooks.Action, error),
) (err error) {
	s.Probe, err = probe(s.Probe)
	if err != nil {
		return inHook(probeField, err)
	}
	for _, slot := range s.Lifecycle.slots() {
		*slot.action, err = action(*slot.action)
		if err != nil {
			return inHook(slot.field, err)
		}
	}
	return nil
}

func (s *Container) resolveHooks(ports map[string]uint16) error {
	return s.replaceHooks(
		func(probe *hooks.Probe) (*hooks.Probe, error) { return probe.Resolve(ports) },
		func(action *hooks.Action) (*hooks.Action, error) { return action.Resolve(ports) })
}

// normalize checks each field by itself, and replaces each field with a canonical copy. It returns the first mistake.
func (s *Container) normalize() error {
	return cmp.Or(
		s.replaceHooks((*hooks.Probe).Normalize, (*hooks.Action).Normalize),
		s.normalizeChoices(),
		s.normalizePerPodEnv(),
		s.normalizeAllow(),
		s.normalizeIgnoreVolumes(),
		s.checkTimes(),
	)
}

// checkWhole checks what fields need of each other, which must wait until they have been merged.
func (s *Container) checkWhole() error { return cmp.Or(s.checkPauseEnds(), s.checkFiles()) }

func (s *Container) normalizeChoices() (err error) {
	if s.OnRestoreFailure != "" {
		s.OnRestoreFailure, err = oneOf("onRestoreFailure", string(s.OnRestoreFailure), ColdStart, Fail)
	}
	if s.Memory != "" && err == nil {
		s.Memory, err = oneOf("memory", string(s.Memory), MemoryAuto, MemoryCopy, MemoryMap)
	}
	if s.GPU != "" && err == nil {
		s.GPU, err = oneOf("gpu", string(s.GPU), GPUClosed, GPUCheckpoint)
	}
	return err
}

// normalizePerPodEnv keeps an empty list apart from none, so that it can override a ClusterLifecycle's.
func (s *Container) normalizePerPodEnv() error {
	if len(s.PerPodEnv) > maxPerPodEnv {
		return invalid("perPodEnv", "has %d names; use at most %d", len(s.PerPodEnv), maxPerPodEnv)
	}
	names := slices.Clone(s.PerPodEnv)
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
		if err := checkEnvName(fmt.Sprintf("perPodEnv[%d]", i), names[i]); err != nil {
			return err
		}
	}
	slices.Sort(names)
	s.PerPodEnv = slices.Compact(names)
	return nil
}

func (s *Container) checkTimes() error {
	age := time.Duration(s.MaxAge)
	switch {
	case age != 0 && (age < shortestMaxAge || age > longestMaxAge):
		return invalid("maxAge", "is out of range; use %s to %dd, or leave it out for no limit", shortestMaxAge, longestMaxAge/day)
	case s.CheckpointTimeoutSeconds < 0 || s.CheckpointTimeoutSeconds > maxCheckpointTimeoutSeconds:
		return invalid("checkpointTimeoutSeconds", "is out of range; use 1 to %d", maxCheckpointTimeoutSeconds)
	case s.RestoreTimeoutSeconds < 0 || s.RestoreTimeoutSeconds > maxRestoreTimeoutSeconds:
		return invalid("restoreTimeoutSeconds", "is out of range; use 1 to %d, since kubelet gives a container 2 minutes to start",
			maxRestoreTimeoutSeconds)
	}
	return nil
}

// checkPauseEnds needs no actions where a preset releases the application on both paths.
func (s *Container) checkPauseEnds() error {
	if s.Lifecycle.PreCheckpoint == nil || s.preset().release != nil {
		return nil
	}
	var missing []string
	for _, slot := range s.Lifecycle.slots() {
		if *slot.action == nil {
			missing = append(missing, slot.field)
		}
	}
	if len(missing) > 0 {
		return invalid(preCheckpointField, "would leave the application paused; add %s", strings.Join(missing, " and "))
	}
	return nil
}

func (s *Container) checkFiles() error {
	if s.ProbeFile() == IdentityFile {
		return invalid(probeField+".file.path", "Rekindle writes %s itself; choose another path", IdentityFile)
	}
	for _, slot := range s.Lifecycle.slots() {
		field := slot.field + ".file.path"
		path := actionFile(*slot.action)
		if path == "" {
			continue
		}
		switch {
		case path == s.ProbeFile():
			return invalid(field, "%.128q is also the probe's file; choose another path", path)
		case path == IdentityFile:
			return invalid(field, "Rekindle writes %s itself; choose another path", IdentityFile)
		case slices.Contains(s.preset().exitFiles, path):
			return invalid(field, "%s tells the application to exit; use %s", path, actionFile(s.preset().release))
		}
	}
	return nil
}
