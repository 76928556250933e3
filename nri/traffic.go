package nri

import (
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// traffic tells what the pod's network has carried since the container's start.
func (g *gate) traffic(bool) match.Traffic { return match.Traffic{} }
