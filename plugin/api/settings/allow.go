package settings

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Allowance is something that the user vouches for, because Rekindle cannot check it.
type Allowance string

const (
	// Connections says that what the container read from the network while it started is good for
	// every replica, and that it reconnects by itself.
	Connections Allowance = "Connections"
	// PostStart says that Kubernetes' postStart hook may run a second time, on top of its own results.
	PostStart Allowance = "PostStart"
	// SharedRandom says that generators which Rekindle cannot reseed may repeat in each clone.
	SharedRandom Allowance = "SharedRandom"
	// SharedHostname says that the pods of a StatefulSet or an indexed Job do not remember their own name.
	SharedHostname Allowance = "SharedHostname"
)

// Vouch is one thing that the user can add to a container's settings, if it is true of the application.
type Vouch struct {
	Allow        Allowance `json:"allow,omitempty"`
	IgnoreVolume string    `json:"ignoreVolume,omitempty"`
	PerPodEnv    string    `json:"perPodEnv,omitempty"`
}

// With returns the settings with a vouch added.
func (s Container) With(v Vouch) Container {
	s.Allow = withItem(s.Allow, v.Allow)
	s.IgnoreVolumes = withItem(s.IgnoreVolumes, v.IgnoreVolume)
	s.PerPodEnv = withItem(s.PerPodEnv, v.PerPodEnv)
	return s
}

func withItem[T ~string](sorted []T, item T) []T {
	at, present := slices.BinarySearch(sorted, item)
	if present || item == "" {
		return sorted
	}
	return slices.Insert(slices.Clone(sorted), at, item)
}

// Allowances lists them all.
func Allowances() []Allowance {
	return []Allowance{Connections, PostStart, SharedRandom, SharedHostname}
}

// Allows reports whether the user has vouched for a. An action after a restore says the same as [Connections].
func (s Container) Allows(a Allowance) bool {
	if a == Connections && len(s.RestoreActions()) > 0 {
		return true
	}
	return slices.Contains(s.Allow, a)
}

// normalizeAllow keeps an empty list apart from none, so that it can override a ClusterLifecycle's.
func (s *Container) normalizeAllow() (err error) {
	allow := slices.Clone(s.Allow)
	for i := range allow {
		allow[i], err = oneOf(fmt.Sprintf("allow[%d]", i), string(allow[i]), Allowances()...)
		if err != nil {
			return err
		}
	}
	slices.Sort(allow)
	s.Allow = slices.Compact(allow)
	return nil
}

func (s *Container) normalizeIgnoreVolumes() error {
	if len(s.IgnoreVolumes) > maxIgnoreVolumes {
		return invalid("ignoreVolumes", "has %d volumes; use at most %d", len(s.IgnoreVolumes), maxIgnoreVolumes)
	}
	volumes := slices.Clone(s.IgnoreVolumes)
	for i, written := range volumes {
		name := strings.TrimSpace(written)
		switch {
		case path.IsAbs(name) && len(name) <= maxMountPathBytes:
			volumes[i] = path.Clean(name)
		case isLabel(name) && len(name) <= maxContainerNameBytes:
			volumes[i] = name
		default:
			return invalid(fmt.Sprintf("ignoreVolumes[%d]", i),
				"%.64q is not a volume; give one name from the pod's volumes per item, or a mount's path", name)
		}
	}
	slices.Sort(volumes)
	s.IgnoreVolumes = slices.Compact(volumes)
	return nil
}

// HasUnseenInputs reports whether the user has vouched for what the container reads, because Rekindle cannot compare it.
// A restart is then the user's way to have it read again.
func (s Container) HasUnseenInputs() bool { return s.Allows(Connections) || len(s.IgnoreVolumes) > 0 }
