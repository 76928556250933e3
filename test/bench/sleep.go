package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// sleepTimes are the measurements of one size. Each pair is with the page cache warm, and emptied.
type sleepTimes struct {
	fleet.Sleepy
	mebibytes     int
	checksum      string
	first, read   [2]samples
	asleep, bound samples
}

func wakeTimes(ctx context.Context, _ *cri.Client) ([]result, error) {
	const rounds = 9
	c, err := connectCluster()
	if err != nil {
		return nil, err
	}
	small, large := &sleepTimes{mebibytes: 32}, &sleepTimes{mebibytes: 1024}
	if err := errors.Join(small.start(ctx, c), large.start(ctx, c)); err != nil {
		return nil, err
	}
	k := &keepTimes{client: c, mebibytes: small.mebibytes}
	plain := withDefaultProbe(fleet.Model(small.mebibytes, 0))
	plain.Annotations = nil
	plain.Spec.TerminationGracePeriodSeconds = new(int64(1)) // it ignores its signal
	var restored samples
	restore := func() error {
		return withSingle(ctx, c, plain, func(s *single) error { return k.restoreAndAsk(ctx, s, &restored) })
	}
	err = withStopwatch(func() error {
		return alternate(rounds, small.wake(ctx, 0), large.wake(ctx, 0), small.wake(ctx, 1), large.wake(ctx, 1), restore)
	})
	var results []result
	for i, cache := range []string{"", ", with the page cache emptied"} {
		results = append(results,
			result{name: "A wake of 32 MiB" + cache + ", against runc restore", measured: small.first[i], baseline: restored},
			result{name: "A wake of 1 GiB" + cache + ", against 32 MiB", measured: large.first[i], baseline: small.first[i]},
			result{name: "The same, until it has read it all", measured: large.read[i], baseline: small.read[i]})
	}
	results[0].target, results[1].target = 0.25, 1.5
	for _, s := range []*sleepTimes{small, large} {
		name := "The memory of " + sizeText(s.mebibytes) + " asleep, against its bound"
		results = append(results, result{name: name, measured: s.asleep, baseline: s.bound, target: 1})
	}
	return results, errors.Join(err, removePods(ctx, c))
}

func (s *sleepTimes) start(ctx context.Context, c kubernetes.Interface) (err error) {
	s.Sleepy, err = fleet.StartSleepy(ctx, c, "2s", fleet.Model(s.mebibytes, 0)...)
	if err != nil {
		return err
	}
	s.checksum, err = observe.Ask[string](ctx, s.Server, http.MethodGet, "/scan", "")
	size, sizeErr := observe.Unreclaimable(s.ContainerID)
	s.bound.addBytes(5<<20 + size/100)
	return errors.Join(err, sizeErr)
}

func (s *sleepTimes) wake(ctx context.Context, cache int) func() error {
	return func() error {
		cfg, err := config.Load(config.Path)
		if err := errors.Join(err, observe.AwaitAsleep(ctx, 2)); err != nil {
			return err
		}
		dir := store.Store(cfg.StoreDir).Checkout(s.ContainerID).SleepDir()
		if err := errors.Join([]cacheState{warm, emptied}[cache].set(dir), primeMemory(s.mebibytes)); err != nil {
			return err
		}
		memory, memoryErr := observe.Unreclaimable(s.ContainerID)
		first, firstErr := s.Expect(ctx, "/", s.Answer)
		read, err := s.Expect(ctx, "/scan", s.checksum)
		s.asleep.addBytes(memory)
		s.first[cache].addTime(first)
		s.read[cache].addTime(first + read)
		return errors.Join(memoryErr, firstErr, err)
	}
}

// restoreAndAsk adds the time of runc's restore, and that of a request which is not the process's first.
func (k *keepTimes) restoreAndAsk(ctx context.Context, s *single, times *samples) error {
	if err := k.stopPlainly(ctx, s); err != nil {
		return err
	}
	restore, restoreErr := runtimeTook(s.containerID())
	request, err := fleet.Sleepy{Server: observe.ServerAt(s.pod.Status.PodIP)}.Expect(ctx, "/", s.answer)
	times.addTime(restore + request)
	return errors.Join(restoreErr, err)
}

// awakeThroughput has the least work for each packet, and the worst case for memory that has lost its huge pages.
func awakeThroughput(ctx context.Context, _ *cri.Client) (results []result, err error) {
	c, err := connectCluster()
	if err != nil {
		return nil, err
	}
	for _, service := range []struct {
		name, path string
		command    []string
	}{
		{"an empty server", "/", []string{"empty"}},
		{"random reads in 1 GiB", "/work", numpyHolder.command},
	} {
		own, ownErr := fleet.StartSleepy(ctx, c, "10s", service.command...)
		plain, err := fleet.StartSleepy(ctx, c, "", service.command...)
		if err := errors.Join(ownErr, err, observe.AwaitAsleep(ctx, 1)); err != nil {
			return nil, err
		}
		name := fmt.Sprintf("The throughput of %s that has slept, against a pod without the annotation", service.name)
		r := result{name: name, faster: true, target: 0.98}
		pods := [2]fleet.Sleepy{own, plain}
		err = alternate(4, func() error { return meanRequests(ctx, pods, service.path, &result{}) })
		err = errors.Join(err, alternate(21, func() error { return meanRequests(ctx, pods, service.path, &r) }), removePods(ctx, c))
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, nil
}

// meanRequests asks two pods by turns for a second, each time on a new connection. So both meet the same noise.
func meanRequests(ctx context.Context, pods [2]fleet.Sleepy, path string, r *result) error {
	var totals [2]time.Duration
	var count float64
	for began := time.Now(); time.Since(began) < time.Second; count++ {
		for i, pod := range pods {
			took, err := pod.Expect(ctx, path, pod.Answer)
			if err != nil {
				return err
			}
			totals[i] += took
		}
	}
	r.measured.add("µs", float64(totals[0].Microseconds())/count)
	r.baseline.add("µs", float64(totals[1].Microseconds())/count)
	return nil
}
