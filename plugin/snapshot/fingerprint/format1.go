package fingerprint

import "strings"

// Snapshots of format 1, and the records of containers that ran then, have phrases in place of IDs.
// Their digests are the same. These tables describe stored data, so they never change.
var (
	format1Phrases = map[string]ID{
		"rekindle.dev/containers": Settings, "rekindle.dev/revision": "revision", "the ClusterLifecycle": lifecycle,
		"kubectl.kubernetes.io/restartedAt": "restarted-at", "the pod's ordinal or hostname": "ordinal",
	}
	format1Prefixes = map[string]string{
		"env ": "env:", "mount ": "mount:", "content of ": "content:", "volume at ": "volume:",
		"source of mount ": "source:", "init container ": "init:",
	}
)

// UnmarshalText reads an ID, or the phrase that format 1 has for it.
func (id *ID) UnmarshalText(text []byte) error {
	*id = parseID(string(text))
	return nil
}

func parseID(text string) ID {
	if id, ok := format1Phrases[text]; ok {
		return id
	}
	for prefix, kind := range format1Prefixes {
		if subject, ok := strings.CutPrefix(text, prefix); ok {
			return ID(kind + subject)
		}
	}
	if namespace, ok := strings.CutPrefix(text, "sharing of the "); ok {
		return ID("sharing:" + strings.TrimSuffix(namespace, " namespace"))
	}
	if strings.Contains(text, ":") {
		return ID(text)
	}
	return ID(strings.ReplaceAll(strings.ToLower(text), " ", "-"))
}
