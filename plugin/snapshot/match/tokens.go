package match

import (
	"maps"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// A service account's token is bound to one pod, and is void once that has gone. Where a process has
// read it, a restore writes the clone's own in its place. That takes one of the same length.

// Tokens returns the pod's own tokens that the process may remember, by path.
func (c Container) Tokens() map[string]string {
	tokens := map[string]string{}
	for _, m := range c.Mounts {
		if m.Kind == mounts.Content && !c.Ignores(m.Destination) {
			maps.Copy(tokens, fingerprint.Tokens(m, c.Pod))
		}
	}
	return tokens
}

func recordTokens(c Container, e *snapshot.Evidence) {
	e.TokenSizes = map[string]int{}
	for path, token := range c.Tokens() {
		e.TokenSizes[path] = len(token)
	}
}

func compareTokens(_ Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	if s.Evidence == nil {
		return nil
	}
	var differences fingerprint.Differences
	for _, path := range slices.Sorted(maps.Keys(s.Evidence.HeldTokens)) {
		if size, compared := own.TokenSizes[path]; compared && size != s.Evidence.HeldTokens[path] {
			differences = append(differences,
				"the length of the token "+path+", which the process has in memory (if it reads that again, "+
					"list the volume in ignoreVolumes),")
		}
	}
	return differences
}
