package nri

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// longestDrain is how long the connections of probes and early clients get to end before a capture.
const longestDrain = 2 * time.Second

// traffic tells what the pod's network has carried since the container's start, if that matters to the order.
func (g *gate) traffic(ctx context.Context, o order, frozen bool) match.Traffic {
	switch {
	case !o.automatic && g.plan.Facts.Bake:
		return g.bakeTraffic()
	case !o.automatic:
		return match.Traffic{}
	case !o.first:
		return match.Traffic{Worked: true}
	}
	watch, _ := network.Find(string(g.dir))
	seen, err := g.inspect(watch)
	if err == nil && !frozen {
		seen, err = g.drain(ctx, watch, seen)
	}
	if err != nil {
		return match.Traffic{Failure: err.Error()}
	}
	// preCheckpoint may close them, and a freeze that finds them still open is called off.
	if !frozen && o.settings.Lifecycle.PreCheckpoint != nil {
		seen.Connected = nil
	}
	return match.Traffic{
		Unknown: seen.Unknown, Peers: seen.Peers, Clients: seen.Clients, Connected: seen.Connected,
		Offered: seen.Offered, WasReady: g.clients.wasReady,
	}
}

// drain looks again until the container's clients have gone, or have had their time.
func (g *gate) drain(ctx context.Context, watch network.Watch, seen network.Traffic) (_ network.Traffic, err error) {
	ctx, cancel := context.WithTimeout(ctx, longestDrain)
	defer cancel()
	for pause := 10 * time.Millisecond; (len(seen.Connected) > 0 || seen.Unaccepted) && ctx.Err() == nil; pause *= 2 {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if seen, err = g.inspect(watch); err != nil {
			return seen, err
		}
	}
	return seen, nil
}

func (g *gate) inspect(watch network.Watch) (network.Traffic, error) {
	pids, err := g.result.Runc.PIDs()
	if err != nil {
		return network.Traffic{}, err
	}
	pod := g.d.cluster.Pod(g.pod)
	neighbours := g.plan.Facts.Neighbours
	if !g.plan.Facts.Declared {
		neighbours = g.hasOtherGate()
	}
	probes := g.kubeletProbes()
	probes.CommandPorts = g.commandPorts(pod)
	return watch.Inspect(network.Container{
		InitPID: g.target.PID, PIDs: pids, HasNeighbours: neighbours, Probes: probes, Admitted: g.admittedInService(),
	})
}

// kubeletProbes may be called from any goroutine.
func (g *gate) kubeletProbes() network.Probes {
	pod := g.d.cluster.Pod(g.pod)
	return network.Probes{
		KubeletPorts: podspec.KubeletPorts(pod),
		AnyPort:      !g.d.cluster.Configured(),
		VitalPorts:   podspec.VitalPorts(pod),
	}
}

// commandPorts lists the ports that the commands of the container's own probes and preCheckpoint name.
func (g *gate) commandPorts(pod *corev1.Pod) []uint16 {
	var ports []uint16
	if probe := g.plan.Settings.Probe; probe != nil && probe.Exec != nil {
		ports = append(ports, probe.Exec.Ports()...)
	}
	if action := g.plan.Settings.Lifecycle.PreCheckpoint; action != nil && action.Exec != nil {
		ports = append(ports, action.Exec.Ports()...)
	}
	container, declared := podspec.Find(pod, g.name)
	if !declared {
		return ports
	}
	for _, command := range container.ExecProbes() {
		probe := hooks.Exec{Command: command}
		ports = append(ports, probe.Ports()...)
	}
	return ports
}
