package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
)

var releasePrograms = flag.String("release", "", "a `directory` with the last release's programs, which `make bench` builds")

// modelFiles is more than the shards and tokenizer files of the largest public models.
const modelFiles = 200

// againstRelease shows what the checks and edits add to a restore. The node changes releases between measurements.
func againstRelease(ctx context.Context, client *cri.Client) (results []result, err error) {
	if *releasePrograms == "" {
		fmt.Fprintln(os.Stderr, "bench: skipped, for want of -release")
		return nil, nil
	}
	dir, err := os.MkdirTemp("/var/lib", "release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	released := dir + "/bundle"
	model := dir + "/model"
	shards := node.Files{}
	for i := range modelFiles {
		shards[fmt.Sprint("shard-", i)] = "weights"
	}
	err = errors.Join(
		testenv.BundleWith(ctx, released, *releasePrograms),
		shards.Write(model),
		testenv.NeedImage(ctx, testenv.JavaImage))
	if err != nil {
		return nil, err
	}
	for _, service := range []struct {
		name      string
		container *runtimeapi.ContainerConfig
	}{
		{
			"A small service",
			&runtimeapi.ContainerConfig{Command: smallService, Image: &runtimeapi.ImageSpec{Image: testenv.WorkloadsImage}},
		},
		{"A scikit-learn service with a model volume", &runtimeapi.ContainerConfig{
			Command: fleet.Model(256, 5), Image: &runtimeapi.ImageSpec{Image: testenv.WorkloadsImage},
			Mounts: []*runtimeapi.Mount{{HostPath: model, ContainerPath: "/model", Readonly: true}},
		}},
		{"A JVM", &runtimeapi.ContainerConfig{
			Command: []string{"java", "-Xmx1g", "/app/Heap.java", "256"}, Image: &runtimeapi.ImageSpec{Image: testenv.JavaImage},
		}},
	} {
		r := result{name: service.name + ", against the last release", target: 1.1}
		own := &releaseRun{bundle: testenv.Bundle(), times: &r.measured}
		earlier := &releaseRun{bundle: released, times: &r.baseline}
		measurement := func(c *releaseRun) func() error {
			return func() error { return c.measure(ctx, client, service.container) }
		}
		if err := alternate(6, measurement(earlier), measurement(own)); err != nil {
			return nil, err
		}
		if err := errors.Join(own.service.Forget(ctx), earlier.service.Forget(ctx)); err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, nil
}

// A releaseRun is one release, with its own snapshot of the service.
type releaseRun struct {
	bundle  string
	service *captured
	times   *samples
}

func (c *releaseRun) measure(ctx context.Context, client *cri.Client, container *runtimeapi.ContainerConfig) (err error) {
	if err := testenv.Install(ctx, c.bundle); err != nil {
		return err
	}
	if c.service == nil {
		service := fleet.New(client, fleet.Probe)
		service.Container = container
		c.service, err = capture(ctx, service)
		if err != nil {
			return err
		}
	}
	return withStopwatch(func() error {
		// The first restore meets a daemon that has only just started, and is not counted.
		for round := range 6 {
			settleDisk()
			clone, err := c.service.start(ctx)
			if err != nil {
				return err
			}
			took, err := runtimeTook(clone.ID)
			if err := errors.Join(err, fleet.Remove(ctx, clone)); err != nil {
				return err
			}
			if round > 0 {
				c.times.addTime(took)
			}
		}
		return nil
	})
}
