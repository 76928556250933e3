package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// withRegistry runs measure on a node that shares its snapshots, and has a fresh daemon.
func withRegistry(ctx context.Context, measure func() error) error {
	if err := testenv.Registry.Start(ctx); err != nil {
		return err
	}
	flags := []string{"--set=registry=" + testenv.RegistryRepository, "--registry-files=" + testenv.RegistryDir}
	if err := testenv.Install(ctx, testenv.Bundle(), flags...); err != nil {
		return err
	}
	return errors.Join(measure(), testenv.Reinstall(ctx), testenv.Registry.Stop(ctx))
}

// pushed returns a service whose snapshot is in the registry too, and what that took.
func pushed(ctx context.Context, client *cri.Client, mebibytes int) (c *captured, took time.Duration, err error) {
	f := fleet.New(client, fleet.Probe, fleet.Model(mebibytes, 0)...)
	f.Pod.Labels = map[string]string{"pod-template-hash": "bench"}
	c, err = capture(ctx, f)
	if err != nil {
		return nil, 0, err
	}
	done, doneErr := observe.Await(ctx, c.sourceID, observe.Capture)
	push, err := observe.Expect(ctx, c.sourceID, observe.Push, "Pushed")
	return c, push.Time.Sub(done.Time), errors.Join(doneErr, err)
}

// fetch times from before the sandbox, which sets the download off, until the snapshot is in the store.
func (c *captured) fetch(ctx context.Context, times *samples) error {
	if err := errors.Join(c.Forget(ctx), primeMemory(1024)); err != nil {
		return err
	}
	began := time.Now()
	r, err := c.Sandbox(ctx)
	if err != nil {
		return err
	}
	done, err := observe.AwaitFetch(ctx, c.Pod.Namespace, began)
	if err != nil {
		return err
	}
	times.addTime(done.Sub(began))
	if err := r.Run(ctx, nil); err != nil {
		return err
	}
	_, err = r.Expect(ctx, "/scan", c.checksum)
	return errors.Join(err, c.CheckClone(ctx, r), fleet.Remove(ctx, r))
}

func pull(ctx context.Context, client *cri.Client, reference string, times *samples) error {
	password, err := os.ReadFile(testenv.RegistryDir + "/" + testenv.RegistryUser)
	if err := errors.Join(err, primeMemory(2*1024)); err != nil { // it writes the layer, and then its files
		return err
	}
	image := &runtimeapi.ImageSpec{Image: reference}
	began := time.Now()
	account := &runtimeapi.AuthConfig{Username: testenv.RegistryUser, Password: string(password)}
	if _, err := client.Images.PullImage(ctx, &runtimeapi.PullImageRequest{Image: image, Auth: account}); err != nil {
		return err
	}
	times.addTime(time.Since(began))
	if _, err := client.Images.RemoveImage(ctx, &runtimeapi.RemoveImageRequest{Image: image}); err != nil {
		return err
	}
	// Or the next pull would find the layer still there.
	return command.Run(command.New(ctx, "ctr", "-n", "k8s.io", "content", "prune", "references"))
}

func fetchAgainstPull(ctx context.Context, client *cri.Client) ([]result, error) {
	var fetches, gzipPulls, zstdPulls, push samples
	err := withRegistry(ctx, func() error {
		c, took, err := pushed(ctx, client, 1024)
		if err != nil {
			return err
		}
		push.addTime(took)
		gzipImage, zstdImage, err := pushAsImages(ctx, c.dir)
		if err != nil {
			return err
		}
		return errors.Join(alternate(5, func() error { return c.fetch(ctx, &fetches) },
			func() error { return pull(ctx, client, gzipImage, &gzipPulls) },
			func() error { return pull(ctx, client, zstdImage, &zstdPulls) }), c.Forget(ctx))
	})
	return []result{
		{name: "A fetch of 1 GiB, against containerd's pull of it with gzip", measured: fetches, baseline: gzipPulls, target: 1},
		{name: "The same, against its pull with zstd", measured: fetches, baseline: zstdPulls, target: 1},
		{name: "Its push, against its fetch", measured: push, baseline: fetches},
	}, err
}

func memoryWhileSharing(ctx context.Context, client *cri.Client) ([]result, error) {
	r := result{name: "The daemon's peak memory as it captures, pushes and fetches 4 GiB, against its bound", target: 1}
	r.baseline.addBytes(200 << 20)
	err := withRegistry(ctx, func() error {
		c, _, err := pushed(ctx, client, 4096)
		if err == nil {
			err = c.fetch(ctx, &samples{})
		}
		if err != nil {
			return fmt.Errorf("move the snapshot: %w", err)
		}
		peak, err := memoryOf(ctx, testenv.Rekindled, "VmHWM")
		r.measured.addBytes(peak)
		return errors.Join(err, c.Forget(ctx))
	})
	return []result{r}, err
}
