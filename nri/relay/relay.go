// Package relay keeps Rekindle registered with containerd while the daemon restarts.
//
// To register an NRI plugin, containerd waits for every stop that is under way, to the end of its grace period.
// Meanwhile it starts and stops no other container. So the daemon does not register. It starts a relay, which does that once,
// lives as long as the connection, and passes the events on to whichever daemon runs.
//
// A relay outlives upgrades, so it decides next to nothing, and its protocol must not change. It sends NRI's own messages,
// each after its length: a SynchronizeRequest, and then one StateChangeEvent at a time. The daemon answers each event
// with a ContainerAdjustment.
package relay

import (
	"bufio"
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/containerd/nri/pkg/api"
	"google.golang.org/protobuf/encoding/protodelim"
)

// answerMargin is the part of containerd's timeout that the relay keeps for its own answer. A late plugin is disconnected.
const answerMargin = 250 * time.Millisecond

// relay is the NRI plugin. An error of a handler has containerd fail the container.
type relay struct {
	// synchronized is closed once containerd has listed what it has.
	synchronized chan struct{}

	mu         sync.Mutex
	pods       map[string]*api.PodSandbox
	containers map[string]*api.Container
	// daemon is nil while none is connected.
	daemon  net.Conn
	answers *bufio.Reader
}

func newRelay() *relay {
	return &relay{
		synchronized: make(chan struct{}),
		pods:         map[string]*api.PodSandbox{},
		containers:   map[string]*api.Container{},
	}
}

// attach tells a new daemon what containerd would have: all pods, and the containers that have not exited.
func (r *relay) attach(daemon net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.detach()
	r.daemon = daemon
	r.answers = bufio.NewReader(daemon)
	state := &api.SynchronizeRequest{
		Pods:       slices.Collect(maps.Values(r.pods)),
		Containers: slices.Collect(maps.Values(r.containers)),
	}
	_ = daemon.SetDeadline(time.Now().Add(time.Second)) // on a closed connection, the write fails too
	if _, err := protodelim.MarshalTo(daemon, state); err != nil {
		r.detach()
	}
}

func (r *relay) detach() {
	if r.daemon != nil {
		r.daemon.Close()
		r.daemon = nil
	}
}

// pass returns the daemon's answer to an event, or nil if there is none in time.
func (r *relay) pass(
	ctx context.Context, kind api.Event, pod *api.PodSandbox, container *api.Container,
) *api.ContainerAdjustment {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = time.Now().Add(api.DefaultPluginRequestTimeout)
	}
	event := &api.StateChangeEvent{Event: kind, Pod: pod, Container: container}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.track(event)
	if r.daemon == nil {
		return nil
	}
	answer, err := r.ask(event, deadline.Add(-answerMargin))
	if err != nil {
		slog.Warn("rekindled did not answer, so containers start cold until it is back", "error", err)
		r.detach()
		return nil
	}
	return answer
}

func (r *relay) ask(event *api.StateChangeEvent, deadline time.Time) (*api.ContainerAdjustment, error) {
	if err := r.daemon.SetDeadline(deadline); err != nil {
		return nil, err
	}
	if _, err := protodelim.MarshalTo(r.daemon, event); err != nil {
		return nil, err
	}
	answer := &api.ContainerAdjustment{}
	return answer, protodelim.UnmarshalFrom(r.answers, answer)
}

func (r *relay) track(event *api.StateChangeEvent) {
	switch event.GetEvent() {
	case api.Event_RUN_POD_SANDBOX:
		r.pods[event.GetPod().GetId()] = event.GetPod()
	case api.Event_REMOVE_POD_SANDBOX:
		delete(r.pods, event.GetPod().GetId())
		// containerd says nothing of a container that it has refused to create.
		maps.DeleteFunc(r.containers, func(_ string, c *api.Container) bool { return c.GetPodSandboxId() == event.GetPod().GetId() })
	case api.Event_CREATE_CONTAINER, api.Event_POST_CREATE_CONTAINER:
		r.containers[event.GetContainer().GetId()] = event.GetContainer()
	case api.Event_STOP_CONTAINER, api.Event_REMOVE_CONTAINER:
		delete(r.containers, event.GetContainer().GetId())
	}
}
