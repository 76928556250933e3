package match

import (
	"crypto/sha256"
	"fmt"

	"github.com/rekindle-dev/rekindle/plugin/contract"
	"github.com/rekindle-dev/rekindle/plugin/reason"
)

// Command stands for a command line, which may hold secrets.
type Command string

// CommandOf returns the digest of argv.
func CommandOf(argv []string) Command {
	return Command(fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", argv))))
}

// judgeInput covers the ways other than the network in which a container can be told something while it starts.
func judgeInput(c Container, e Evidence) []Obstacle {
	if !c.Capture || !c.Automatic || BearsConnections(c.Settings) {
		return nil
	}
	var found []Obstacle
	for _, tree := range e.External {
		if tree.Start.HasSocket || tree.Freeze.HasSocket {
			found = append(found, obstacle(reason.OpenedConnections,
				"it may have used the Unix socket in %s while it started, and each clone would have what it got there; "+
					"renew that in a postRestore action", c.describe(tree.Destination)))
		}
	}
	if c.Stdin {
		found = append(found, obstacle(reason.InService,
			"a client may have attached to its standard input, and each clone would have what that typed; remove stdin: true"))
	}
	if c.Standing != nil && c.Standing.Executed != "" {
		found = append(found, obstacle(reason.InService, "%.100q was run in it while it started, as by kubectl exec or cp, "+
			"and each clone would have the results; the next container that starts cold is captured", c.Standing.Executed))
	}
	for i := range found {
		found[i] = found[i].unless(Vouch{Allow: contract.Connections})
	}
	return found
}
