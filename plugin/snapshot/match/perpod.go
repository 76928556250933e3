package match

import (
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/contract"
	"github.com/rekindle-dev/rekindle/plugin/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// judgePerPod spares a freeze for a snapshot that would fit no other pod.
func judgePerPod(c Container, _ Evidence) []Obstacle {
	if !c.Capture {
		return nil
	}
	const cause = "%.200s is made from this pod's own name, UID or IP, so no other pod could match; "
	var found []Obstacle
	for _, part := range c.PerPod {
		variable, isVariable := fingerprint.Variable(part)
		switch {
		case !isVariable:
			found = append(found, obstacle(reason.PerPodValue, cause+"take it out of the pod, and read the value from %s after a restore",
				part, contract.IdentityFile))
		case !slices.Contains(c.Settings.PerPodEnv, variable):
			found = append(found, obstacle(reason.PerPodValue, cause+"list it in perPodEnv, and read it again from %s after a restore",
				part, contract.IdentityFile).unless(Vouch{PerPodEnv: variable}))
		}
	}
	return found
}
