// Package match says whether a container may be captured, and whether it may be a snapshot's clone.
//
// The list rules in this file has every rule, and each lives in the file that its line names. The daemon,
// the runtime and `explain` share the list. A capture or a restore is refused where a rule's judge returns
// an [Obstacle], and a snapshot is passed over where its compare returns a difference. Every rule runs, so
// that the user hears of all obstacles at once. A fact that is not known counts as different.
//
// Three kinds of refusal are not here, because they do not go by what a container is and has found: what CRIU
// cannot save (criu/survey), whether the node has the room and the time for a capture (plugin/capture), and
// what gets in the way while a restore lays in a snapshot's files (plugin/restore).
package match

import (
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// A rule keeps one kind of wrong clone from coming about. It has the steps that it needs.
type rule struct {
	// ofCopies marks a rule that is needed only because a source runs on, or has many clones. Kept state is spared it.
	ofCopies bool
	// record notes what the container finds at its create.
	record func(Container, *snapshot.Evidence)
	// recheck notes what a running container has, as its capture is considered and again in the freeze.
	// It replaces a list or a map in the evidence, and changes none in place.
	recheck func(Container, *snapshot.Evidence)
	// judge names what stands in the way. It goes by as much as is known: a template has no evidence.
	judge func(Container, snapshot.Evidence) []Obstacle
	// compare names what a container has found to be other than a snapshot needs.
	compare func(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences
}

// The first obstacle gives a refusal its reason, so those that nothing can lift come first.
var rules = []rule{
	{judge: judgeSupport},                      // support.go
	{judge: judgeConfinement},                  // confinement.go
	{judge: judgeReservedPaths},                // reserved.go
	{ofCopies: true, judge: judgeHeldFiles},    // heldfiles.go
	{judge: judgeKnown},                        // known.go
	{judge: judgeTerminating},                  // terminating.go
	{ofCopies: true, judge: judgePerPod},       // perpod.go
	{ofCopies: true, judge: judgeProbe},        // probe.go
	{ofCopies: true, judge: judgeJob},          // job.go
	{judge: judgePostStart},                    // poststart.go
	{record: recordSpec, compare: compareSpec}, // spec.go
	{record: recordNode, compare: compareNode}, // node.go
	{record: recordNamespace, recheck: recheckNamespace, judge: judgeNamespace, compare: compareNamespace}, // namespace.go
	{ofCopies: true, record: recordServiceLinks, compare: compareServiceLinks},                             // links.go
	{record: recordHostname, compare: compareHostname},                                                     // hostname.go
	{ofCopies: true, recheck: recheckConfiguration, judge: judgeConfiguration},                             // configuration.go
	{record: recordExternal, recheck: recheckExternal, judge: judgeExternal, compare: compareExternal},     // external.go

	{ofCopies: true, record: recordScratch, recheck: recheckScratch, judge: judgeScratch, compare: compareScratch}, // scratch.go
	{ofCopies: true, judge: judgeTraffic},                          // traffic.go
	{ofCopies: true, recheck: recheckInput, judge: judgeInput},     // input.go
	{ofCopies: true, record: recordTokens, compare: compareTokens}, // tokens.go
	{ofCopies: true, judge: judgeGenerators},                       // generators.go
}

func (c Container) rules() []rule {
	if !c.Kept {
		return rules
	}
	return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return r.ofCopies })
}

// Record gathers what a container finds at its create, before anything is laid in.
func Record(c Container) snapshot.Evidence {
	e := snapshot.Evidence{Recorded: true}
	for _, r := range c.rules() {
		if r.record != nil {
			r.record(c, &e)
		}
	}
	return e
}

// Recheck adds to the evidence of a container's create what it has now.
func Recheck(c Container, e snapshot.Evidence) snapshot.Evidence {
	for _, r := range c.rules() {
		if r.recheck != nil {
			r.recheck(c, &e)
		}
	}
	return e
}

// Judge returns all that stands in the way of c.Use.
func Judge(c Container, e snapshot.Evidence) Obstacles {
	found := Obstacles{settings: c.Settings}
	for _, r := range c.rules() {
		if r.judge != nil {
			found.List = append(found.List, r.judge(c, e)...)
		}
	}
	return found
}

// Compare names what keeps a container from being a clone of s.
func Compare(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	var differences fingerprint.Differences
	for _, r := range c.rules() {
		if r.compare != nil {
			differences = append(differences, r.compare(c, own, s)...)
		}
	}
	return differences
}
