package match

import (
	"maps"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

func recordServiceLinks(c Container, e *snapshot.Evidence) {
	e.ServiceLinks = fingerprint.ServiceLinks(c.Spec.Process.Env, c.Settings.PerPodEnv)
}

// compareServiceLinks is needed because a process remembers the addresses in its environment. A
// snapshot that is asked for by name is a pod as it was, and so need not know of later Services.
func compareServiceLinks(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	if s.Evidence == nil {
		return nil
	}
	prefixes := slices.Collect(maps.Keys(s.Evidence.ServiceLinks))
	if c.Automatic {
		prefixes = slices.AppendSeq(prefixes, maps.Keys(own.ServiceLinks))
	}
	slices.Sort(prefixes)
	var differences fingerprint.Differences
	for _, prefix := range slices.Compact(prefixes) {
		if own.ServiceLinks[prefix] != s.Evidence.ServiceLinks[prefix] {
			differences = append(differences, "service link "+prefix+" (enableServiceLinks: false drops those)")
		}
	}
	return differences
}
