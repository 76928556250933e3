package settings

import (
	"cmp"
	"reflect"
)

// DefaultLifecycle names the ClusterLifecycle of the pods that name none. It need not exist.
const DefaultLifecycle = "default"

// ParseLifecycle reads the spec of a ClusterLifecycle. The error is an [*Error], also for a setting
// that only a later release knows.
func ParseLifecycle(spec string) (Container, error) {
	root, err := parseDocument(spec)
	if err != nil {
		return Container{}, err
	}
	var s Container
	if err := decode("", root, reflect.ValueOf(&s).Elem()); err != nil {
		return Container{}, err
	}
	s.Name = ""
	if err := s.normalize(); err != nil {
		return Container{}, err
	}
	return s, s.checkWhole()
}

// Over returns s with its unset fields taken from base. A probe or an action counts as one field.
func (s Container) Over(base Container) Container {
	s.Probe = cmp.Or(s.Probe, base.Probe)
	inherited := base.Lifecycle.slots()
	for i, slot := range s.Lifecycle.slots() {
		*slot.action = cmp.Or(*slot.action, *inherited[i].action)
	}
	s.OnRestoreFailure = cmp.Or(s.OnRestoreFailure, base.OnRestoreFailure)
	s.Memory = cmp.Or(s.Memory, base.Memory)
	s.GPU = cmp.Or(s.GPU, base.GPU)
	if s.PerPodEnv == nil {
		s.PerPodEnv = base.PerPodEnv
	}
	if s.Allow == nil {
		s.Allow = base.Allow
	}
	if s.IgnoreVolumes == nil {
		s.IgnoreVolumes = base.IgnoreVolumes
	}
	s.MaxAge = cmp.Or(s.MaxAge, base.MaxAge)
	s.CheckpointTimeoutSeconds = cmp.Or(s.CheckpointTimeoutSeconds, base.CheckpointTimeoutSeconds)
	s.RestoreTimeoutSeconds = cmp.Or(s.RestoreTimeoutSeconds, base.RestoreTimeoutSeconds)
	return s
}
