// Package capture takes snapshots of running containers. Whatever happens, the source runs on, unless its state is [Keep]'s.
//
// A [Job] is one capture, and its methods are the steps. docs/architecture.md lists the places that refuse one.
package capture

import (
	"errors"
	"sync"

	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Capturer holds what a node's captures share.
type Capturer struct {
	records record.Root
	store   store.Store
	quota   store.Quota
	// slot is the node's queue. A capture holds it from before preCheckpoint until its commit.
	slot chan struct{}
	// committing keeps two commits from counting on the same room.
	committing sync.Mutex

	mu     sync.Mutex
	claims []*claim
	// bytesPerSecond is how fast this node has dumped.
	bytesPerSecond float64
}

// New returns a capturer. It freezes nothing before [Capturer.Recover] has run.
func New(records record.Root, snapshots store.Store, quota store.Quota) *Capturer {
	c := &Capturer{records: records, store: snapshots, quota: quota, bytesPerSecond: assumedBytesPerSecond}
	c.slot = make(chan struct{}, 1)
	c.slot <- struct{}{}
	return c
}

// Recover thaws what an earlier daemon left frozen, once its CRIU has ended, and removes its drafts.
// It is called once.
func (c *Capturer) Recover() error {
	defer func() { <-c.slot }()
	thawErr := ThawAll(c.records)
	return errors.Join(thawErr, c.store.DiscardDrafts())
}
