package podspec

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// ProbeCommand returns an exec probe's command as kubelet runs it: each $(NAME) is replaced by the
// value that the container's spec spells out, and $$ by $.
func (c Container) ProbeCommand(command []string) []string {
	values := map[string]string{"$$": "$"}
	for _, variable := range c.Env {
		values["$("+variable.Name+")"] = variable.Value
	}
	// Linux would refuse a longer command.
	room := 2 << 20
	expanded := make([]string, len(command))
	for i, arg := range command {
		expanded[i] = reference.ReplaceAllStringFunc(arg, func(found string) string {
			value, known := values[found]
			if !known || len(value) > room {
				return found
			}
			room -= len(value)
			return value
		})
	}
	return expanded
}

// ExecProbes returns the commands of the container's exec probes, as its spec has them.
func (c Container) ExecProbes() [][]string {
	var commands [][]string
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
		if probe != nil && probe.Exec != nil {
			commands = append(commands, probe.Exec.Command)
		}
	}
	return commands
}

// ownCommands lists what kubelet runs in the container while it starts.
func (c Container) ownCommands() []snapshot.Command {
	var commands []snapshot.Command
	for _, command := range c.ExecProbes() {
		commands = append(commands, snapshot.CommandOf(c.ProbeCommand(command)))
	}
	if c.Lifecycle != nil && c.Lifecycle.PostStart != nil && c.Lifecycle.PostStart.Exec != nil {
		commands = append(commands, snapshot.CommandOf(c.Lifecycle.PostStart.Exec.Command))
	}
	return commands
}
