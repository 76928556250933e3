// Package idle follows the pods that may sleep, and starts a sleeper for each that has been idle for long enough.
package idle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/nri/cri"
	"github.com/rekindle-dev/rekindle/nri/kube"
	"github.com/rekindle-dev/rekindle/nri/metrics"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/sleep"
)

// Node is what the daemon has for it.
type Node struct {
	Config   config.Config
	Records  record.Root
	CRI      cri.Client
	Cluster  *kube.Cluster
	Reporter *kube.Reporter
	Metrics  *metrics.Metrics
	// Runtime is the path of rekindle-runtime.
	Runtime string
	// Go runs work until the daemon stops.
	Go func(work func(ctx context.Context))
}

// A Member is a container that runs.
type Member struct {
	Name, ID string
	Target   hooks.Target
	// Network is the path of its pod's network namespace.
	Network string
	// Served is set if it runs on Rekindle's runtime, which wakes it for an exec or a signal.
	Served bool
}

// Pods are a node's.
type Pods struct {
	Node

	mu   sync.Mutex
	pods map[kube.PodRef]*pod

	finding sync.Mutex
	kubelet network.Kubelet
}

// New follows no pod yet.
func New(node Node) *Pods { return &Pods{Node: node, pods: map[kube.PodRef]*pod{}} }

// pod is what the daemon's other parts tell of one. mu covers the fields from members on.
type pod struct {
	changed chan struct{}
	// deciding is held from the last look at holds, through the pod's probes, until its sleeper can be reached.
	deciding sync.Mutex

	members map[string]Member
	// holds counts those who need it awake.
	holds int
	// followed is set while it has a follower.
	followed bool
}

// change calls edit with the pod, and has that followed if it has asked to sleep.
func (p *Pods) change(ref kube.PodRef, edit func(*pod)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.pods[ref]
	if found == nil {
		found = &pod{changed: make(chan struct{}, 1), members: map[string]Member{}}
		p.pods[ref] = found
	}
	edit(found)
	select {
	case found.changed <- struct{}{}:
	default:
	}
	if len(found.members) == 0 && found.holds == 0 && !found.followed {
		delete(p.pods, ref)
	} else if len(found.members) > 0 && !found.followed && p.concerns(ref) {
		found.followed = true
		p.Go(newFollower(p, ref, found).run)
	}
}

// Join adds a container to its pod until alive ends.
func (p *Pods) Join(alive context.Context, ref kube.PodRef, m Member) {
	p.change(ref, func(found *pod) { found.members[m.ID] = m })
	context.AfterFunc(alive, func() { p.change(ref, func(found *pod) { delete(found.members, m.ID) }) })
}

// Changed says that the API server's pod has.
func (p *Pods) Changed(ref kube.PodRef) { p.change(ref, func(*pod) {}) }

// KeepAwake returns once a pod is awake, and keeps it so until release is called. cause completes "it was woken by".
func (p *Pods) KeepAwake(ref kube.PodRef, cause string) (release func()) {
	var held *pod
	p.change(ref, func(found *pod) {
		found.holds++
		held = found
	})
	held.deciding.Lock()
	defer held.deciding.Unlock()
	sleep.Wake(p.Records.SleepSocket(ref.UID), cause)
	return sync.OnceFunc(func() { p.change(ref, func(found *pod) { found.holds-- }) })
}

// membersOf sorts them by name.
func (p *Pods) membersOf(ref kube.PodRef) (members []Member, held bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.pods[ref]
	if found == nil {
		return nil, false
	}
	byName := func(a, b Member) int { return cmp.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(found.members), byName), found.holds > 0
}

func (p *Pods) findKubelet() (_ network.Kubelet, err error) {
	p.finding.Lock()
	defer p.finding.Unlock()
	p.kubelet.Port = p.Cluster.KubeletPort()
	p.kubelet, err = p.kubelet.Find()
	return p.kubelet, err
}
