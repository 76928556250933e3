package fingerprint

import "strings"

// Snapshots of format 1, and the records of containers that ran then, have phrases in place of IDs, with
// the same digests. format1 has each phrase that is not its kind with spaces for the dashes, and a * for
// the subject. It describes stored data, so it never changes.
var format1 = map[string]string{
	"env": "env *", "mount": "mount *", "content": "content of *", "volume": "volume at *", "source": "source of mount *",
	"init": "init container *", "sharing": "sharing of the * namespace", "ordinal": "the pod's ordinal or hostname",
	"settings": "rekindle.dev/containers", "revision": "rekindle.dev/revision", "lifecycle": "the ClusterLifecycle",
	"restarted-at": "kubectl.kubernetes.io/restartedAt", "cpu-limit": "CPU limit", "number-of-cpus": "number of CPUs",
	"apparmor-profile": "AppArmor profile", "selinux-label": "SELinux label", "oci-hook-list": "OCI hook list",
	"no-new-privileges": "no-new-privileges", "read-only-root": "read-only root",
}

func (id ID) format1Phrase() string {
	kind, subject, hasSubject := strings.Cut(string(id), ":")
	if phrase, ok := format1[kind]; ok {
		return strings.Replace(phrase, "*", subject, 1)
	}
	if hasSubject {
		return string(id)
	}
	return strings.ReplaceAll(kind, "-", " ")
}

// UnmarshalText reads an ID, or the phrase that format 1 has for it.
func (id *ID) UnmarshalText(text []byte) error {
	*id = parseID(string(text))
	return nil
}

func parseID(text string) ID {
	for kind, phrase := range format1 {
		if text == phrase && !strings.Contains(phrase, "*") {
			return ID(kind)
		}
		before, after, hasSubject := strings.Cut(phrase, "*")
		if rest, ok := strings.CutPrefix(text, before); ok && hasSubject {
			return ID(kind + ":" + strings.TrimSuffix(rest, after))
		}
	}
	if strings.Contains(text, ":") {
		return ID(text)
	}
	return ID(strings.ReplaceAll(text, " ", "-"))
}
