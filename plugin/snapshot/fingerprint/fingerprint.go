// Package fingerprint makes digests of a container's spec, and compares them. Each part of the spec has its
// own digest under a fixed [ID], so a miss can say what differs without holding any value.
package fingerprint

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Part is one thing that must be equal. Snapshots store it, so a change to what it hashes retires them.
type Part struct {
	Digest string `json:"digest"`
	// AutomaticOnly parts do not count for a snapshot that is asked for by name.
	AutomaticOnly bool `json:"automaticOnly,omitempty"`
	// Exact is set where Digest is of the kinds of devices. It is of the devices themselves, which format 1 has as the Digest.
	Exact string `json:"exact,omitempty"`
}

func (p Part) fits(other Part) bool {
	return p.Digest == other.Digest || p.Exact != "" && p.Exact == other.Digest || other.Exact != "" && other.Exact == p.Digest
}

// Fingerprint holds a container's parts.
type Fingerprint map[ID]Part

// SameSource reports whether both have the same volume mounted at a path.
func (f Fingerprint) SameSource(other Fingerprint, mountPath string) bool {
	return f[SourceOf(mountPath)] == other[SourceOf(mountPath)] && f[VolumeAt(mountPath)] == other[VolumeAt(mountPath)]
}

// Unrelated reports whether the two are of different workloads, so that their differences would only mislead.
func (f Fingerprint) Unrelated(other Fingerprint) bool {
	return f[Image] != other[Image] && f[Command] != other[Command]
}

// BeforeRestart returns the fingerprint as it would be without `kubectl rollout restart`, and whether that differs.
func (f Fingerprint) BeforeRestart() (Fingerprint, bool) {
	never := AutomaticPart("")
	if part, has := f[restartedAt]; !has || part == never {
		return f, false
	}
	before := maps.Clone(f)
	before[restartedAt] = never
	return before, true
}

// Scope says which parts count in a comparison.
type Scope struct {
	Automatic bool
	// Kept leaves out what can change under a pod that runs, and the command, which the pod's spec tells better.
	Kept      bool
	PerPodEnv []string
	// Ignores reports whether the volume at a path is left out. It may be nil.
	Ignores func(mountPath string) bool
}

var changesWhileRunning = []ID{Command, "content", "memory-limit", "cpu-limit", "process-limit", "huge-page-limit", numberOfCPUs}

func (s Scope) counts(id ID, part Part) bool {
	if variable, ok := id.Variable(); ok {
		return !slices.Contains(s.PerPodEnv, variable)
	}
	kind, path, _ := strings.Cut(string(id), ":")
	if s.Kept && slices.Contains(changesWhileRunning, ID(kind)) {
		return false
	}
	if s.Ignores != nil && slices.Contains(VolumeParts(path), id) && s.Ignores(path) {
		return false
	}
	return s.Automatic || !part.AutomaticOnly
}

// Key is equal for fingerprints that have no difference within the scope. A registry's tags are made
// from it, and signed, so it is the same as in format 1.
func (f Fingerprint) Key(scope Scope) string {
	digests := map[string]string{}
	for id, part := range f {
		if scope.counts(id, part) {
			digests[id.format1Phrase()] = part.Digest
		}
	}
	var text []byte
	for _, phrase := range slices.Sorted(maps.Keys(digests)) {
		text = fmt.Appendf(text, "%q %s\n", phrase, digests[phrase])
	}
	return digest(text)
}

// Differences names the parts that differ, or that only one side has, sorted.
func (f Fingerprint) Differences(other Fingerprint, scope Scope) Differences {
	var names Differences
	for id, part := range f {
		if scope.counts(id, part) && !part.fits(other[id]) {
			names = append(names, id.String())
		}
	}
	for id, part := range other {
		if _, shared := f[id]; !shared && scope.counts(id, part) {
			names = append(names, id.String())
		}
	}
	slices.Sort(names)
	return names
}

// Differences name what differs, in words for the user.
type Differences []string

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
