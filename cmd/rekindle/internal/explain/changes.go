package explain

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/match"
)

// Change is one part of a patch. Its fields are part of the commands' JSON.
type Change struct {
	Container string `json:"container,omitempty"`
	Setting   string `json:"setting"`
	// Needed is false for a change that only saves time, or that only a running pod would show the need of.
	Needed bool `json:"needed"`
	// Means says what the user takes on with it.
	Means string `json:"means"`

	apply func(*patch)
}

// suggest keeps the first of two changes to one setting.
func (e *Explanation) suggest(change Change) {
	same := func(c Change) bool { return c.Container == change.Container && c.Setting == change.Setting }
	if !slices.ContainsFunc(e.Changes, same) {
		e.Changes = append(e.Changes, change)
	}
}

// selected is a container that is captured and restored, with its settings as they are.
type selected struct {
	podspec.Container
	choice settings.Choice
	// hasRights is set if the manifests bind a role to its service account.
	hasRights bool
}

// comparedNodeVariables returns the variables that tie a snapshot to its node.
func (c selected) comparedNodeVariables() []string {
	isListed := func(name string) bool { return slices.Contains(c.choice.Settings.PerPodEnv, name) }
	return slices.DeleteFunc(c.NodeVariables(), isListed)
}

func (e *Explanation) suggestVouch(w workload.Workload, c selected, v settings.Vouch, needed bool) {
	change := Change{Container: c.Name, Needed: needed, apply: func(p *patch) { p.vouch(c, v) }}
	switch {
	case v.Allow != "":
		change.Setting, change.Means = fmt.Sprintf("allow: [%s]", v.Allow), meaningOf(v.Allow, w, c)
	case v.IgnoreVolume != "":
		change.Setting = fmt.Sprintf("ignoreVolumes: [%.200s]", v.IgnoreVolume)
		change.Means = "the process remembers nothing of what it found in that volume, so a clone may find something else there"
	case v.PerPodEnv != "":
		change.Setting = fmt.Sprintf("perPodEnv: [%.200s]", v.PerPodEnv)
		change.Means = "the application reads it when it needs it, and keeps nothing that it made from it at start. " +
			"A clone's environment has the new value, but a JVM's System.getenv does not"
	default:
		return
	}
	e.suggest(change)
}

func meaningOf(allowance settings.Allowance, w workload.Workload, c selected) string {
	switch allowance {
	case settings.Connections:
		return "whatever it gets from others while it starts is good for every replica, and it reconnects by itself. " +
			"A lease, a session or a registration is not" + peersOf(w, c)
	case settings.PostStart:
		return fmt.Sprintf("its postStart hook%s does no harm if it runs again, on top of its own results", describeHook(c.Container))
	case settings.SharedRandom:
		return "it does no harm if every clone draws the same numbers from a generator that cannot be reseeded. " +
			"It does if those become IDs, tokens or keys"
	case settings.SharedHostname:
		return fmt.Sprintf("it does not remember that it is %s-0, so every ordinal can restore one snapshot. "+
			"A member of a quorum or a shard does", w.Name)
	}
	return "this release does not know that setting"
}

func describeHook(c podspec.Container) string {
	if c.Lifecycle == nil || c.Lifecycle.PostStart == nil || c.Lifecycle.PostStart.Exec == nil {
		return ""
	}
	return fmt.Sprintf(" (%.100q)", strings.Join(c.Lifecycle.PostStart.Exec.Command, " "))
}

var addressName = regexp.MustCompile(`(?i)(^|_)(url|uri|dsn|host|hosts|endpoint|endpoints|server|servers|brokers)$`)

// peersOf names what the template suggests that the container talks to. It shows no value, which may hold a password.
func peersOf(w workload.Workload, c selected) string {
	var peers, variables []string
	if c.hasRights {
		peers = append(peers, "the API server, where its service account has rights")
	}
	for _, env := range c.Env {
		if addressName.MatchString(env.Name) || strings.Contains(env.Value, "://") {
			variables = append(variables, env.Name)
		}
	}
	if len(variables) > 0 {
		peers = append(peers, fmt.Sprintf("the addresses in %.200s", strings.Join(variables, ", ")))
	}
	if slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(arg string) bool { return strings.Contains(arg, "://") }) {
		peers = append(peers, "an address in its arguments")
	}
	for _, name := range podspec.Names(w.NextPod()) {
		if name != c.Name {
			peers = append(peers, fmt.Sprintf("container %q, whose own connections count too", name))
		}
	}
	if len(peers) == 0 {
		return ""
	}
	return fmt.Sprintf(". It may talk to: %.500s", strings.Join(peers, "; "))
}

// suggestProbe takes the container's first TCP port. It has no suggestion for a container without one.
func (e *Explanation) suggestProbe(c selected) {
	var port uint16
	for _, declared := range slices.Backward(c.Ports) {
		if declared.Protocol == "" || declared.Protocol == corev1.ProtocolTCP {
			port = uint16(declared.ContainerPort)
		}
	}
	if port == 0 {
		return
	}
	probe := &hooks.Probe{TCPSocket: &hooks.TCP{Port: hooks.Port(fmt.Sprint(port))}}
	e.suggest(Change{
		Container: c.Name, Needed: true, Setting: "checkpointReadinessProbe",
		Means: fmt.Sprintf("it is warm once it listens on port %d", port),
		apply: func(p *patch) { p.settingsOf(c).Probe = probe },
	})
}

// unknownGenerators are the runtimes and programs whose names in an image suggest a generator that cannot be reseeded.
var unknownGenerators = regexp.MustCompile(`erlang|elixir|rabbitmq|couchdb|emqx|dotnet|aspnet|php|wordpress|nextcloud|deno|perl`)

// suggestUnproven adds what only a running pod shows the need of.
func (e *Explanation) suggestUnproven(w workload.Workload, c selected) {
	if !c.choice.Settings.Allows(settings.Connections) {
		e.suggestVouch(w, c, settings.Vouch{Allow: settings.Connections}, false)
	}
	if !c.choice.Settings.Allows(settings.SharedRandom) && unknownGenerators.MatchString(c.Image) {
		e.suggestVouch(w, c, settings.Vouch{Allow: settings.SharedRandom}, false)
	}
}

// suggestSharing names what keeps pods from sharing a snapshot, so that more of them start cold.
func (e *Explanation) suggestSharing(w workload.Workload, c selected) {
	chosen := c.choice.Settings
	for _, name := range c.comparedNodeVariables() {
		e.note("container %q: env %.200s is made from the node's name or address, so each node needs a snapshot of its own",
			c.Name, name)
		e.suggestVouch(w, c, settings.Vouch{PerPodEnv: name}, false)
	}
	set, isSet := w.Object.(*appsv1.StatefulSet)
	if !isSet || chosen.Allows(settings.SharedHostname) {
		return
	}
	e.note("container %q: each ordinal needs a snapshot of its own, so each starts cold once", c.Name)
	if len(set.Spec.VolumeClaimTemplates) > 0 {
		return // their volumes differ too
	}
	shared := settings.Vouch{Allow: settings.SharedHostname}
	e.suggestVouch(w, c, shared, false)
	// The variables that hold the pod's name then differ between the pods that share it.
	chosen = chosen.With(shared)
	template := match.Container{Facts: c.Facts(chosen), Settings: chosen, Use: match.Use{Capture: true, Automatic: true}}
	for _, obstacle := range match.Judge(template, snapshot.Evidence{}).List {
		e.suggestVouch(w, c, obstacle.Vouch, false)
	}
}
