// Package match says whether a container may be captured, and whether it may be a snapshot's clone.
// The daemon, the runtime and `explain` share its one list of rules. Every rule runs, so that the
// user hears of all obstacles at once. A fact that is not known counts as different.
package match

import (
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// A rule keeps one kind of wrong clone from coming about. It has the steps that it needs.
type rule struct {
	// record notes what the container finds at its create.
	record func(Container, *snapshot.Evidence)
	// recheck notes what a running container has, as its capture is considered and again in the freeze.
	recheck func(Container, *snapshot.Evidence)
	// judge names what stands in the way. It goes by as much as is known: a template has no evidence.
	judge func(Container, snapshot.Evidence) []Obstacle
	// compare names what a container has found to be other than a snapshot needs.
	compare func(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences
}

// The first obstacle gives a refusal its reason, so those that nothing can lift come first.
var rules = []rule{
	{judge: judgeSupport},
	{judge: judgeReservedPaths},
	{judge: judgeHeldFiles},
	{judge: judgeKnown},
	{judge: judgeTerminating},
	{judge: judgePerPod},
	{judge: judgeProbe},
	{judge: judgeJob},
	{judge: judgePostStart},
	{compare: compareSpec},
	{compare: compareNode},
	{record: recordNamespace, judge: judgeNamespace, compare: compareNamespace},
	{record: recordServiceLinks, compare: compareServiceLinks},
	{record: recordHostname, compare: compareHostname},
	{record: recordNodeMemory, compare: compareNodeMemory},
	{recheck: recheckConfiguration, judge: judgeConfiguration},
	{record: recordExternal, recheck: recheckExternal, judge: judgeExternal, compare: compareExternal},
	{record: recordScratch, recheck: recheckScratch, judge: judgeScratch, compare: compareScratch},
	{judge: judgeTraffic},
	{recheck: recheckInput, judge: judgeInput},
	{record: recordTokens, compare: compareTokens},
	{judge: judgeGenerators},
}

// Record gathers what a container finds at its create, before anything is laid in.
func Record(c Container) snapshot.Evidence {
	e := snapshot.Evidence{Recorded: true}
	for _, r := range rules {
		if r.record != nil {
			r.record(c, &e)
		}
	}
	return e
}

// Recheck adds to the evidence of a container's create what it has now.
func Recheck(c Container, atCreate snapshot.Evidence) snapshot.Evidence {
	e := atCreate.Clone()
	for _, r := range rules {
		if r.recheck != nil {
			r.recheck(c, &e)
		}
	}
	return e
}

// Judge returns all that stands in the way of c.Use.
func Judge(c Container, e snapshot.Evidence) Obstacles {
	found := Obstacles{settings: c.Settings}
	for _, r := range rules {
		if r.judge != nil {
			found.List = append(found.List, r.judge(c, e)...)
		}
	}
	return found
}

// Compare names what keeps a container from being a clone of s.
func Compare(c Container, own snapshot.Evidence, s snapshot.Manifest) fingerprint.Differences {
	var differences fingerprint.Differences
	for _, r := range rules {
		if r.compare != nil {
			differences = append(differences, r.compare(c, own, s)...)
		}
	}
	return differences
}
