// Package probe runs a container's startup and readiness probes as kubelet does, but from inside
// the pod's network, and only ever against the pod's own processes.
package probe

import (
	"context"
	"errors"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// connectPeriod is the longest between two tries that cost no more than a connection.
const connectPeriod = time.Second

// Checks returns the checks that show a container to be warm. podIPs has the one that kubelet uses first.
func Checks(c podspec.Container, podIPs []netip.Addr) []hooks.Check {
	var checks []hooks.Check
	for _, probe := range c.OwnProbes() {
		checks = append(checks, CheckOf(c, probe, podIPs))
	}
	return checks
}

// CheckOf returns the check for one of the container's probes.
func CheckOf(c podspec.Container, probe *corev1.Probe, podIPs []netip.Addr) hooks.Check {
	check := hooks.Check{
		Delay:   seconds(probe.InitialDelaySeconds),
		Period:  seconds(max(probe.PeriodSeconds, 1)),
		Timeout: seconds(max(probe.TimeoutSeconds, 1)),
		Passes:  max(probe.SuccessThreshold, 1),
		Try:     handler(c, probe, podIPs),
	}
	// With several passes, the period is a part of what the probe asks for.
	if probe.Exec == nil && check.Passes == 1 {
		check.Period = connectPeriod
	}
	return check
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func handler(c podspec.Container, probe *corev1.Probe, podIPs []netip.Addr) func(context.Context, hooks.Pod) error {
	if probe.Exec != nil {
		command := c.ProbeCommand(probe.Exec.Command)
		return func(ctx context.Context, pod hooks.Pod) error { return pod.Exec(ctx, command) }
	}
	addr := netip.AddrPortFrom(hostAddr(podspec.ProbeHost(probe), podIPs), c.ProbePort(probe))
	return func(ctx context.Context, pod hooks.Pod) error {
		switch {
		case !addr.IsValid():
			return errors.New("the pod has no known IP")
		case addr.Port() == 0:
			return errors.New("the container has no port of the name that its probe gives")
		case probe.HTTPGet != nil:
			return getHTTP(ctx, pod, addr, probe.HTTPGet)
		case probe.GRPC != nil:
			return checkGRPC(ctx, pod, addr, probe.GRPC)
		}
		conn, err := pod.Dial(ctx, addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// hostAddr resolves no name, since that would be traffic of the node's on a pod's word.
func hostAddr(host string, podIPs []netip.Addr) netip.Addr {
	switch {
	case host == "localhost":
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case host == "" && len(podIPs) > 0:
		return podIPs[0]
	}
	addr, _ := netip.ParseAddr(host)
	return addr
}
