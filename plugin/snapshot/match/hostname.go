package match

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

const hostnameVariable = "HOSTNAME"

// recordHostname is needed because the fingerprint leaves HOSTNAME out, and some servers bind to what it is set to.
func recordHostname(c Container, e *snapshot.Evidence) {
	value := fingerprint.Variables(c.Spec.Process.Env)[hostnameVariable]
	if value != c.Hostname && value != c.Pod.Name {
		e.ChosenHostname = fmt.Sprintf("%x", sha256.Sum256([]byte(value)))
	}
}

func compareHostname(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	if s.Evidence == nil || own.ChosenHostname == s.Evidence.ChosenHostname ||
		slices.Contains(c.Settings.PerPodEnv, hostnameVariable) {
		return nil
	}
	return fingerprint.Differences{fingerprint.Env(hostnameVariable).String()}
}
