package podspec

import (
	"strconv"
	"strings"

	nodev1 "k8s.io/api/node/v1"
)

const (
	// RuntimeClass is the name of Rekindle's.
	RuntimeClass = "rekindle"
	// DisabledKey on that RuntimeClass turns capture and restore off on every node. It is there because
	// a kubelet may watch RuntimeClasses, so it works without the controller.
	DisabledKey = "rekindle.dev/disabled"
)

// Disables reports the switch. Whoever sets it means to turn Rekindle off, so only a clear no is one.
func Disables(class *nodev1.RuntimeClass) bool {
	value, set := class.Annotations[DisabledKey]
	on, err := strconv.ParseBool(strings.TrimSpace(value))
	return set && (on || err != nil)
}
