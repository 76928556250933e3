package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// A dumpPair is one service, dumped both by Rekindle and by plain runc.
type dumpPair struct {
	own                      *captured
	plain                    *fleet.Fleet
	images, answer, checksum string
	mebibytes                int
}

func dumpBothWays(ctx context.Context, client *cri.Client, mebibytes int,
	image string, command ...string) (d dumpPair, err error) {
	d.mebibytes = mebibytes
	own := fleet.New(client, fleet.Probe, command...)
	own.Container.Image = &runtimeapi.ImageSpec{Image: image}
	if image == testenv.NodeImage { // plain runc could not checkpoint its io_uring, which this profile forbids
		profile := &runtimeapi.SecurityProfile{ProfileType: runtimeapi.SecurityProfile_RuntimeDefault}
		own.Container.Linux = &runtimeapi.LinuxContainerConfig{
			SecurityContext: &runtimeapi.LinuxContainerSecurityContext{Seccomp: profile},
		}
	}
	d.plain = fleet.Plain(client)
	// On that handler it meets the stopwatch. It asks nothing of Rekindle.
	d.plain.Container = own.Container
	d.plain.Pod.RuntimeHandler = testenv.RuntimeHandler
	d.own, err = capture(ctx, own)
	if err != nil {
		return d, err
	}
	source, err := d.plain.Start(ctx)
	if err != nil {
		return d, err
	}
	d.answer = source.Answer
	d.images, _, err = plainCheckpoint(source.ID)
	if err != nil {
		return d, err
	}
	d.checksum, err = source.Get(ctx, "/scan")
	return d, errors.Join(err, fleet.Remove(ctx, source))
}

func (d dumpPair) end(ctx context.Context) error {
	return errors.Join(d.own.Forget(ctx), os.RemoveAll(d.images))
}

// stages are the time of the runtime's calls, and those from CRI's CreateContainer to the end of a first read
// of all the data, and of a first write.
type stages struct{ restored, read, written samples }

func (s *stages) add(ctx context.Context, r *fleet.Replica, checksum string) error {
	took, err := runtimeTook(r.ID)
	read, readErr := r.Expect(ctx, "/scan", checksum)
	write, writeErr := r.Expect(ctx, "/write", r.Answer)
	s.restored.addTime(took)
	s.read.addTime(r.Took + read)
	s.written.addTime(r.Took + read + write)
	return errors.Join(err, readErr, writeErr)
}

func (d dumpPair) compare(ctx context.Context, rounds int, state cacheState) (own, plain stages, err error) {
	round := func(times *stages, dir, checksum string, restore func(context.Context) (*fleet.Replica, error),
		check func(context.Context, *fleet.Replica) error) func() error {
		return func() error {
			if err := errors.Join(state.set(dir), primeMemory(d.mebibytes)); err != nil {
				return err
			}
			r, err := restore(ctx)
			if err != nil {
				return err
			}
			return errors.Join(times.add(ctx, r, checksum), check(ctx, r), fleet.Remove(ctx, r))
		}
	}
	err = withStopwatch(func() error {
		return alternate(rounds, round(&own, d.own.dir, d.own.checksum, d.own.Start, d.own.CheckClone),
			round(&plain, d.images, d.checksum, d.restorePlainly, d.checkPlain))
	})
	return own, plain, err
}

func compareStages(name string, own, plain stages, target float64) []result {
	return []result{
		{name: name, measured: own.restored, baseline: plain.restored, faster: true, target: target},
		{name: name + ", until it has read it all", measured: own.read, baseline: plain.read, faster: true},
		{name: name + ", until it has rewritten it too", measured: own.written, baseline: plain.written, faster: true},
	}
}

// restoreBySize makes the chart.
func restoreBySize(ctx context.Context, client *cri.Client) (results []result, err error) {
	const largest = 4096
	for _, mebibytes := range []int{32, 256, 1024, 2048, largest} {
		d, err := dumpBothWays(ctx, client, mebibytes, testenv.WorkloadsImage, fleet.Model(mebibytes, 0)...)
		if err != nil {
			return nil, err
		}
		own, plain, err := d.compare(ctx, 5, warm)
		if err != nil {
			return nil, err
		}
		compared := compareStages(fmt.Sprintf("Python with %s, against runc restore", sizeText(mebibytes)), own, plain, 0)
		compared[0].mebibytes = mebibytes
		if mebibytes != largest {
			compared = compared[:1]
		} else {
			compared[0].target = 20
			own, plain, err = d.compare(ctx, 3, emptied)
			compared = append(compared, compareStages("The same, with the page cache emptied", own, plain, 0)...)
		}
		results = append(results, compared...)
		err = errors.Join(err, d.end(ctx))
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

// smallMebibytes is about the memory of smallService.
const smallMebibytes = 10

var smallService = observe.Puppet()

func restoreSmall(ctx context.Context, client *cri.Client) ([]result, error) {
	d, err := dumpBothWays(ctx, client, smallMebibytes, testenv.WorkloadsImage, smallService...)
	if err != nil {
		return nil, err
	}
	own, plain, err := d.compare(ctx, 41, warm)
	return []result{{
		name:     "A small service, against runc restore",
		measured: own.restored,
		baseline: plain.restored,
		target:   1,
	}}, errors.Join(err, d.end(ctx))
}

func restoreJVM(ctx context.Context, client *cri.Client) ([]result, error) {
	if err := testenv.NeedImage(ctx, testenv.JavaImage); err != nil {
		return nil, err
	}
	// Plain runc would not bring back the file of those counters.
	d, err := dumpBothWays(ctx, client, 1024, testenv.JavaImage, "java", "-Xmx2g", "-XX:-UsePerfData", "/app/Heap.java", "1024")
	if err != nil {
		return nil, err
	}
	own, plain, err := d.compare(ctx, 5, warm)
	return compareStages("A JVM with a live heap of 1 GiB, against runc restore", own, plain, 3), errors.Join(err, d.end(ctx))
}
