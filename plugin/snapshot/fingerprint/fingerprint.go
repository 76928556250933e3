// Package fingerprint decides whether a snapshot fits a container. A fingerprint is a list of named
// digests, so a miss can say what differs without holding any value.
package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Part is one thing that must be equal. Names and digests are stored with snapshots: changing how
// either is made retires every snapshot.
type Part struct {
	Digest string `json:"digest"`
	// AutomaticOnly parts do not count for a snapshot that is asked for by name.
	AutomaticOnly bool `json:"automaticOnly,omitempty"`
}

// Fingerprint holds the parts by the names that users see.
type Fingerprint map[string]Part

// The names of parts that other packages refer to.
const (
	Image   = "image"
	Command = "command"
	// Ordinal is there only for a pod of a StatefulSet or an indexed Job, or one that sets its hostname.
	Ordinal = "the pod's ordinal or hostname"
)

// Env names the part of an environment variable.
func Env(name string) string { return "env " + name }

// Variable is the reverse of Env.
func Variable(part string) (name string, ok bool) { return strings.CutPrefix(part, Env("")) }

// VolumeAt names the part for what the pod's spec says of a volume's source.
func VolumeAt(mountPath string) string { return "volume at " + mountPath }

// SourceOf names the part for where the node has a volume.
func SourceOf(mountPath string) string { return "source of mount " + mountPath }

// VolumeParts names all that can say what is in a volume.
func VolumeParts(mountPath string) []string {
	return []string{VolumeAt(mountPath), SourceOf(mountPath), Content(mountPath)}
}

// SameSource reports whether both have the same volume mounted at a path.
func (f Fingerprint) SameSource(other Fingerprint, mountPath string) bool {
	return f[SourceOf(mountPath)] == other[SourceOf(mountPath)] && f[VolumeAt(mountPath)] == other[VolumeAt(mountPath)]
}

// Content names the part of a ConfigMap, Secret, projected or downward volume.
func Content(mountPath string) string { return "content of " + mountPath }

// Scope says which parts count in a comparison.
type Scope struct {
	Automatic bool
	PerPodEnv []string
}

// Counts reports whether the part of that name is compared.
func (s Scope) Counts(name string, part Part) bool {
	variable, isVariable := Variable(name)
	return (s.Automatic || !part.AutomaticOnly) && (!isVariable || !slices.Contains(s.PerPodEnv, variable))
}

// Key is equal for fingerprints that have no difference within the scope.
func (f Fingerprint) Key(scope Scope) string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if scope.Counts(name, f[name]) {
			fmt.Fprintf(sum, "%q %s\n", name, f[name].Digest)
		}
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Differences names the parts that differ, or that only one side has, sorted.
func (f Fingerprint) Differences(other Fingerprint, scope Scope) Differences {
	var names Differences
	for name, part := range f {
		if scope.Counts(name, part) && other[name].Digest != part.Digest {
			names = append(names, name)
		}
	}
	for name, part := range other {
		if _, shared := f[name]; !shared && scope.Counts(name, part) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Differences are the names of parts.
type Differences []string

// Unrelated reports whether the two sides are different workloads, so that a list would only mislead.
func (d Differences) Unrelated() bool {
	return slices.Contains(d, Image) && slices.Contains(d, Command)
}

func (d Differences) String() string {
	const shown = 5
	var clauses []string
	for _, name := range d[:min(len(d), shown)] {
		clauses = append(clauses, fmt.Sprintf("%.200s differs", name))
	}
	if len(d) > shown {
		clauses = append(clauses, fmt.Sprintf("and %d more", len(d)-shown))
	}
	return strings.Join(clauses, ", ")
}
