// Package hooks asks a container whether it is ready (a [Probe]) and tells it what happened to it
// (an [Action]), by file, HTTP, TCP, signal or command.
//
// The caller is root on the node and the container is not trusted. No hook reaches anything that
// the container could not reach itself, and no error repeats what the container answered.
package hooks

import (
	"context"
	"net/netip"
)

// Target is the running container that a hook is aimed at.
type Target struct {
	// PID is the container's init, as the caller's /proc shows it.
	PID int
	// UID, GID and Groups are the container's user, numbered as inside the container.
	UID, GID uint32
	Groups   []uint32
	// PodIPs are tried after loopback, and in place of it with HostNetwork.
	PodIPs      []netip.Addr
	HostNetwork bool
	// Exec runs a command in the container, and ends it when ctx ends. Its error is shown to
	// users, so it must hold neither the command's arguments nor its output.
	Exec func(ctx context.Context, argv []string) error
}

// Event is the reason for an action. HTTP actions send it in the Rekindle-Event header.
type Event string

// The events of a container's life.
const (
	Checkpointing Event = "checkpointing"
	Captured      Event = "captured"
	Skipped       Event = "skipped"
	Failed        Event = "failed"
	Restored      Event = "restored"
)
