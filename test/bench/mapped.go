package main

import (
	"context"
	"errors"

	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
)

// large is a captured service with a large array, and what its clones took.
type large struct {
	*fleet.Fleet
	checksum                string
	start, scanned, written samples
}

func captureLarge(ctx context.Context, client *cri.Client, memory string) (*large, error) {
	l := &large{Fleet: fleet.New(client, fleet.Probe+", memory: "+memory, fleet.Model(1024, 0)...)}
	source, err := l.Source(ctx)
	if err != nil {
		return nil, err
	}
	l.checksum, err = source.Get(ctx, "/scan")
	return l, errors.Join(err, fleet.Remove(ctx, source))
}

// measure also times the work that mapping defers, so that it stays in sight.
func (l *large) measure(ctx context.Context) error {
	clone, err := l.Clone(ctx)
	if err != nil {
		return err
	}
	scan, scanErr := clone.Expect(ctx, "/scan", l.checksum)
	write, writeErr := clone.Expect(ctx, "/write", clone.Answer)
	l.start.addTime(clone.Took)
	l.scanned.addTime(clone.Took + scan)
	l.written.addTime(clone.Took + scan + write)
	return errors.Join(scanErr, writeErr, fleet.Remove(ctx, clone))
}

// sharing measures replicas that have each read all of their memory.
func (l *large) sharing(ctx context.Context, count int) (one, all samples, err error) {
	var clones []*fleet.Replica
	for range count {
		clone, err := l.Clone(ctx)
		if err == nil {
			_, err = clone.Expect(ctx, "/scan", l.checksum)
		}
		if err != nil {
			return one, all, err
		}
		clones = append(clones, clone)
		pss, err := fleet.PSS(ctx, clones...)
		if err != nil {
			return one, all, err
		}
		switch len(clones) {
		case 1:
			one.addBytes(pss)
		case count:
			all.addBytes(pss)
		}
	}
	return one, all, fleet.Remove(ctx, clones...)
}

func mappedMemory(ctx context.Context, client *cri.Client) ([]result, error) {
	mapped, err := captureLarge(ctx, client, "Auto")
	if err != nil {
		return nil, err
	}
	copied, err := captureLarge(ctx, client, "Copy")
	if err != nil {
		return nil, err
	}
	for range 5 {
		if err := errors.Join(mapped.measure(ctx), copied.measure(ctx)); err != nil {
			return nil, err
		}
	}
	one, four, err := mapped.sharing(ctx, 4)
	return []result{
		{name: "1 GiB restore, against memory: Copy", measured: mapped.start, baseline: copied.start, faster: true, target: 4},
		{name: "  and then one read of it all", measured: mapped.scanned, baseline: copied.scanned, faster: true},
		{name: "  and then a write to each page", measured: mapped.written, baseline: copied.written, faster: true},
		{name: "PSS of 4 replicas, against one", measured: four, baseline: one, target: 1.25},
	}, errors.Join(err, mapped.Forget(ctx), copied.Forget(ctx))
}
