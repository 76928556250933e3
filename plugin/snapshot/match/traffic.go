package match

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Traffic is what the pod's network has carried since the container's start.
type Traffic struct {
	// Failure says why not even its open connections could be listed.
	Failure string
	// Unknown says why the connections that have been closed are not all known.
	Unknown string
	// Peers are those that it may have reached out to, and Clients those that it may have served.
	Peers, Clients []string
	// Offered names the Unix sockets on which other containers of the pod listen. An abstract name begins with @.
	Offered []string
	// WasReady is set if kubelet had found it Ready before the daemon could hold its clients.
	WasReady bool
	// Connected are the clients whose connections it has open.
	Connected []string
	// Probing is set if all of those may be probes of kubelet's, which a capture waits for.
	Probing bool
}

// judgeTraffic is needed because each clone would have what its source was told, and go on with what it was asked.
func judgeTraffic(c Container, e snapshot.Evidence) []Obstacle {
	// A bake's snapshot is for every replica, also if it has a name.
	forReplicas := c.Automatic || c.Bake
	if !c.Capture || !forReplicas {
		return nil
	}
	t := trafficOf(c)
	if t.Failure != "" {
		return []Obstacle{obstacle(reason.CaptureFailed, "its connections could not be listed: %s", t.Failure)}
	}
	var found []Obstacle
	if !c.Settings.Allows(settings.Connections) {
		found = judgePastTraffic(t, e)
	}
	// Only a checkpointReadinessProbe says that a container is still starting once it is Ready.
	if t.WasReady && (c.Settings.Probe == nil || !c.Settings.Allows(settings.Connections)) {
		found = append(found, obstacle(reason.InService,
			"it became Ready while rekindled was away, so it may have had clients; the next container that starts cold is captured"))
	}
	if len(t.Connected) > 0 {
		found = append(found, obstacle(reason.InService,
			"a client is still connected (%s), and each clone would go on with its request; "+
				"have clients wait until it is Ready, or close their connections in preCheckpoint", listFew(t.Connected)))
	}
	return found
}

// trafficOf foresees for a container that does not run yet what will never be known.
func trafficOf(c Container) Traffic {
	switch {
	case c.Standing != nil:
		return c.Standing.Traffic
	case c.HostNetwork, c.Pod.HostNetwork:
		return Traffic{Unknown: "the pod is on the node's network"}
	}
	return Traffic{}
}

func judgePastTraffic(t Traffic, e snapshot.Evidence) []Obstacle {
	var found []Obstacle
	sockets := withinReach(t.Offered, e)
	switch {
	case len(t.Peers) > 0:
		found = append(found, obstacle(reason.OpenedConnections,
			"it connected to %s while it started, and each clone would have what it got there, without the connection; "+
				"renew that in a postRestore action", listFew(t.Peers)))
	case t.Unknown != "":
		found = append(found, obstacle(reason.OpenedConnections,
			"it may have opened connections while it started, which cannot be told because %s; "+
				"if it does, reconnect in a postRestore action", t.Unknown))
	case len(sockets) > 0:
		found = append(found, obstacle(reason.OpenedConnections,
			"it may have used another container's Unix socket (%s) while it started, and each clone would have what it got there; "+
				"renew that in a postRestore action", listFew(sockets)))
	}
	if len(t.Clients) > 0 {
		found = append(found, obstacle(reason.InService,
			"it has had clients (%s), and each clone would remember their requests; "+
				"have clients wait until it is warm", listFew(t.Clients)))
	}
	for i := range found {
		found[i] = found[i].unless(settings.Vouch{Allow: settings.Connections})
	}
	return found
}

// withinReach quotes the abstract names, and the paths if the container shares a volume that has a socket.
func withinReach(sockets []string, e snapshot.Evidence) []string {
	shared := slices.ContainsFunc(e.Scratch, func(t snapshot.Tree) bool { return t.Start.HasSocket || t.Freeze.HasSocket })
	var reachable []string
	for _, name := range sockets {
		if shared || strings.HasPrefix(name, "@") {
			reachable = append(reachable, strconv.Quote(name))
		}
	}
	return reachable
}

func listFew(names []string) string {
	const few = 3
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
