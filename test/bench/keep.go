package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/internal/registry"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
)

// keepTimes are the measurements of one size. Each pair has a pod's first keep, and its second.
type keepTimes struct {
	client    kubernetes.Interface
	mebibytes int
	// calls are the runtime's, and plain those of runc.
	calls, stopped, moved, pushed [2]samples
	plain                         samples
	// An empty pod shows what Kubernetes takes to replace any pod.
	emptyStopped, emptyMoved samples
}

func keepState(ctx context.Context, _ *cri.Client) (results []result, err error) {
	c, err := connectCluster()
	if err != nil {
		return nil, err
	}
	for _, mebibytes := range []int{32, 1024} {
		k := &keepTimes{client: c, mebibytes: mebibytes}
		with := func(template *corev1.PodTemplateSpec, measure func(context.Context, *single) error) func() error {
			return func() error { return withSingle(ctx, c, template, func(s *single) error { return measure(ctx, s) }) }
		}
		plain := withDefaultProbe(fleet.Model(mebibytes, 0))
		plain.Annotations = nil
		own := plain.DeepCopy()
		own.Annotations = map[string]string{"rekindle.dev/keep-state": "true"}
		plain.Spec.TerminationGracePeriodSeconds = new(int64(1)) // it ignores its signal
		empty := withoutRekindle(withDefaultProbe([]string{"empty"}))
		err := withStopwatch(func() error {
			return alternate(3, with(own, k.stop), with(plain, k.stopPlainly), with(own, k.move), with(empty, k.replaceEmpty))
		})
		if err != nil {
			return nil, err
		}
		results = append(results, k.results()...)
	}
	return results, nil
}

func (k *keepTimes) results() (results []result) {
	size := sizeText(k.mebibytes)
	for i, which := range []string{"first", "second"} {
		stop, move := fmt.Sprintf("The %s stop and start of %s", which, size), fmt.Sprintf("The %s move of %s", which, size)
		results = append(results,
			result{name: stop + ", against runc checkpoint and restore", measured: k.calls[i], baseline: k.plain, target: 0.5},
			result{name: stop + ", until it answers, against an empty pod", measured: k.stopped[i], baseline: k.emptyStopped},
			result{name: move + ", until it answers, against an empty pod", measured: k.moved[i], baseline: k.emptyMoved})
	}
	push := "The second push of " + size + ", against the first"
	return append(results, result{name: push, measured: k.pushed[1], baseline: k.pushed[0]})
}

// sameAfter checks that a step leads to the same process.
func sameAfter(s *single, step func() error) error {
	before := s.answer
	if err := step(); err != nil || s.answer == before {
		return err
	}
	return fmt.Errorf("the successor answers %q, and its predecessor %q", s.answer, before)
}

func (k *keepTimes) stop(ctx context.Context, s *single) error {
	for i := range k.calls {
		if err := primeMemory(k.mebibytes); err != nil {
			return err
		}
		stopped := s.containerID()
		if err := sameAfter(s, func() error { return s.replace(ctx, &k.stopped[i]) }); err != nil {
			return err
		}
		kill, killErr := callTook(stopped, "kill")
		restore, err := runtimeTook(s.containerID())
		if err := errors.Join(killErr, err); err != nil {
			return err
		}
		k.calls[i].addTime(kill + restore)
	}
	return nil
}

func (k *keepTimes) stopPlainly(ctx context.Context, s *single) error {
	if err := primeMemory(k.mebibytes); err != nil {
		return err
	}
	images, checkpoint, err := plainCheckpoint(s.containerID())
	defer os.RemoveAll(images)
	if err := errors.Join(err, os.WriteFile(orderFile(nextContainer), []byte(images), 0o600)); err != nil {
		return err
	}
	if err := sameAfter(s, func() error { return s.replace(ctx, new(samples)) }); err != nil {
		return err
	}
	restore, err := runtimeTook(s.containerID())
	k.plain.addTime(checkpoint + restore)
	return err
}

func (k *keepTimes) move(ctx context.Context, s *single) error {
	for i := range k.moved {
		before, err := registryBytes()
		if err := errors.Join(err, sameAfter(s, func() error { return s.move(ctx, &k.moved[i]) })); err != nil {
			return err
		}
		after, err := registryBytes()
		if err != nil {
			return err
		}
		k.pushed[i].addBytes(after - before)
	}
	return nil
}

func (k *keepTimes) replaceEmpty(ctx context.Context, s *single) error {
	return errors.Join(s.replace(ctx, &k.emptyStopped), s.move(ctx, &k.emptyMoved))
}

// registryBytes only grows, because the test registry never collects its blobs.
func registryBytes() (total int64, _ error) {
	blobs := filepath.Join(registry.Storage, "docker/registry/v2/blobs")
	err := filepath.Walk(blobs, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return total, nil
	}
	return total, err
}
