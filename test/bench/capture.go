package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// onCue is the setting that has a service captured once captureNow makes cueFile.
const (
	cueFile = "/snapshot-control/cue"
	onCue   = "checkpointReadinessProbe: {file: {path: " + cueFile + "}}"
)

// captureTimes are the length of the freeze, and the time from a capture's beginning to its commit.
type captureTimes struct{ freeze, committed time.Duration }

func captureNow(ctx context.Context, client *cri.Client, containerID string, mebibytes int) (captureTimes, error) {
	if err := primeMemory(mebibytes); err != nil {
		return captureTimes{}, err
	}
	if _, err := client.Output(ctx, containerID, "sh", "-c", "> "+cueFile); err != nil {
		return captureTimes{}, err
	}
	done, err := observe.Expect(ctx, containerID, observe.Capture, "Captured")
	if err != nil {
		return captureTimes{}, err
	}
	begun, begunErr := observe.Await(ctx, containerID, observe.Capturing)
	thawed, err := observe.Await(ctx, containerID, observe.Thawed)
	freeze := time.Duration(thawed.FreezeSeconds * float64(time.Second))
	return captureTimes{freeze: freeze, committed: done.Time.Sub(begun.Time)}, errors.Join(begunErr, err)
}

func freezeTime(ctx context.Context, client *cri.Client) (results []result, err error) {
	for _, service := range []struct {
		name      string
		mebibytes int
		command   []string
	}{{"1 GiB", 1024, fleet.Model(1024, 0)}, {"a small service", smallMebibytes, smallService}} {
		r := result{name: "The freeze of " + service.name + ", against runc checkpoint", target: 1.15}
		err := alternate(9, func() error {
			f := fleet.New(client, onCue, service.command...)
			source, err := f.Start(ctx)
			if err != nil {
				return err
			}
			times, err := captureNow(ctx, client, source.ID, service.mebibytes)
			r.measured.addTime(times.freeze)
			return errors.Join(err, fleet.Remove(ctx, source), f.Forget(ctx))
		}, func() error {
			source, err := fleet.Plain(client, service.command...).Start(ctx)
			if err := errors.Join(err, primeMemory(service.mebibytes)); err != nil {
				return err
			}
			images, took, err := plainCheckpoint(source.ID)
			r.baseline.addTime(took)
			return errors.Join(err, fleet.Remove(ctx, source), os.RemoveAll(images))
		})
		results = append(results, r)
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

// runPod returns a pod's container once the pod is ready.
func runPod(ctx context.Context, c kubernetes.Interface, name string,
	template *corev1.PodTemplateSpec) (containerID string, err error) {
	pods := c.CoreV1().Pods(namespace)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: template.Annotations}, Spec: template.Spec}
	if _, err := pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return "", err
	}
	err = wait.For(ctx, observe.Patience, "pod "+name, func(ctx context.Context) error {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		if err != nil || len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
			return fmt.Errorf("it is not ready (%w)", err)
		}
		containerID = filepath.Base(pod.Status.ContainerStatuses[0].ContainerID)
		return nil
	})
	return containerID, err
}

func connectCluster() (kubernetes.Interface, error) {
	config, err := testenv.AdminConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}

func removePods(ctx context.Context, c kubernetes.Interface) error {
	soon := metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}
	err := c.CoreV1().Pods(namespace).DeleteCollection(ctx, soon, metav1.ListOptions{})
	return errors.Join(err, wait.For(ctx, observe.Patience, "the pods to go", func(ctx context.Context) error {
		left, err := c.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		if err != nil || len(left.Items) > 0 {
			return fmt.Errorf("some are left (%w)", err)
		}
		return nil
	}), observe.RemoveSnapshots(ctx, namespace))
}

func captureAgainstKubelet(ctx context.Context, client *cri.Client) ([]result, error) {
	const archives = "/var/lib/kubelet/checkpoints"
	runc, err := exec.LookPath("runc")
	if err != nil {
		return nil, err
	}
	criuOnPath := filepath.Join(filepath.Dir(runc), "criu") // where containerd finds it
	c, err := connectCluster()
	if err := errors.Join(err, os.WriteFile(criuOnPath, []byte("#!/bin/sh\nexec "+criuDir+"/criu \"$@\"\n"), 0o755)); err != nil {
		return nil, err
	}
	own := kube.Template(onCue)
	own.Spec.Containers[0].Command = fleet.Model(1024, 0)
	plain := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: own.Spec.DeepCopy().Containers}}
	// A probe's connection would fail kubelet's dump.
	container := &plain.Spec.Containers[0]
	container.ReadinessProbe, container.StartupProbe = nil, container.ReadinessProbe
	container.StartupProbe.FailureThreshold = 100

	r := result{name: "A capture of 1 GiB until it can be restored, against kubelet's checkpoint API", faster: true, target: 8}
	err = alternate(5, func() error {
		id, err := runPod(ctx, c, "own", own)
		if err != nil {
			return err
		}
		times, err := captureNow(ctx, client, id, 1024)
		r.measured.addTime(times.committed)
		return errors.Join(err, removePods(ctx, c))
	}, func() error {
		_, err := runPod(ctx, c, "plain", plain)
		if err := errors.Join(err, primeMemory(3*1024)); err != nil { // it writes the dump, a copy and an archive
			return err
		}
		began := time.Now()
		answer, err := c.CoreV1().RESTClient().Post().
			AbsPath("/api/v1/nodes", testenv.NodeName, "proxy/checkpoint", namespace, "plain/main").
			Param("timeout", "300").DoRaw(ctx)
		if r.baseline.addTime(time.Since(began)); err != nil {
			return fmt.Errorf("%w: %s", err, answer)
		}
		return errors.Join(removePods(ctx, c), os.RemoveAll(archives), os.Mkdir(archives, 0o700))
	})
	return []result{r}, errors.Join(err, os.Remove(criuOnPath))
}
