package nri

import (
	"github.com/rekindle-dev/rekindle/plugin/container/network"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// bakeTraffic tells where a bake's pod has connected to, for a capture by name. No Service sends it
// clients, and it is not held, so a connection that comes in is taken to be a probe's.
func (g *gate) bakeTraffic() match.Traffic {
	watch, _ := network.Find(string(g.dir))
	seen, err := g.inspect(watch)
	if err != nil {
		return match.Traffic{Failure: err.Error()}
	}
	return match.Traffic{Unknown: seen.Unknown, Peers: seen.Peers, Offered: seen.Offered}
}
