package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
)

// sharedMemory measures replicas that have each read all of their memory.
func sharedMemory(ctx context.Context, client *cri.Client) ([]result, error) {
	const count = 8
	c, err := capture(ctx, fleet.New(client, fleet.Probe, fleet.Model(1024, 0)...))
	if err != nil {
		return nil, err
	}
	r := result{name: "Memory (PSS) of 8 replicas of 1 GiB, against one", target: 1.25}
	var clones []*fleet.Replica
	for range count {
		clone, err := c.Clone(ctx)
		if err == nil {
			_, err = clone.Expect(ctx, "/scan", c.checksum)
		}
		if err != nil {
			return nil, err
		}
		clones = append(clones, clone)
		pss, err := fleet.PSS(ctx, clones...)
		if err != nil {
			return nil, err
		}
		switch len(clones) {
		case 1:
			r.baseline.addBytes(pss)
		case count:
			r.measured.addBytes(pss)
		}
	}
	return []result{r}, errors.Join(fleet.Remove(ctx, clones...), c.Forget(ctx))
}

// burst holds the times until all of many replicas answer.
type burst struct{ withSandboxes, inReadySandboxes samples }

func (b *burst) measure(ctx context.Context, f *fleet.Fleet, check func(context.Context, *fleet.Replica) error) error {
	replicas := make([]*fleet.Replica, 20)
	atOnce := func(work func(i int) error) error {
		var group errgroup.Group
		for i := range replicas {
			group.Go(func() error { return work(i) })
		}
		return group.Wait()
	}
	if err := primeMemory(512); err != nil {
		return err
	}
	began := time.Now()
	if err := atOnce(func(i int) (err error) {
		replicas[i], err = f.Sandbox(ctx)
		return err
	}); err != nil {
		return err
	}
	ready := time.Now()
	if err := atOnce(func(i int) error { return replicas[i].Run(ctx, nil) }); err != nil {
		return err
	}
	b.withSandboxes.addTime(time.Since(began))
	b.inReadySandboxes.addTime(time.Since(ready))
	return atOnce(func(i int) error { return errors.Join(check(ctx, replicas[i]), fleet.Remove(ctx, replicas[i])) })
}

func manyAtOnce(ctx context.Context, client *cri.Client) ([]result, error) {
	c, err := capture(ctx, fleet.New(client, fleet.Probe, fleet.Model(512, 0)...))
	if err != nil {
		return nil, err
	}
	var clones, empties burst
	err = alternate(5,
		func() error {
			return errors.Join(cacheState(warm).set(c.dir), clones.measure(ctx, c.Fleet, c.CheckClone))
		},
		func() error {
			return empties.measure(ctx, fleet.Plain(client, "empty"), func(ctx context.Context, r *fleet.Replica) error {
				_, err := r.Expect(ctx, "/", "")
				return err
			})
		})
	return []result{
		{
			name:     "20 replicas of 512 MiB at once, against 20 empty pods",
			measured: clones.inReadySandboxes,
			baseline: empties.inReadySandboxes,
			target:   1.3,
		},
		{name: "The same, with the making of their sandboxes", measured: clones.withSandboxes, baseline: empties.withSandboxes},
	}, errors.Join(err, c.Forget(ctx))
}
