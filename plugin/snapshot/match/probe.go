package match

import (
	"github.com/rekindle-dev/rekindle/plugin/contract"
)

// judgeProbe refuses a container that nothing shows to be warm. A clone is as warm as its source was.
func judgeProbe(c Container, _ Evidence) []Obstacle {
	restored := c.Standing != nil && c.Standing.Restored
	if !c.Capture || c.Unseen || restored || c.Probed || c.Settings.Probe != nil {
		return nil
	}
	unprobed := contract.Unprobed()
	return []Obstacle{{Reason: unprobed.Reason, Problem: unprobed.Message}}
}
