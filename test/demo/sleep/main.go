// Command sleep lets a pod fall asleep in a throwaway cluster, and wakes it with a request.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const weightsMiB = 1024

func main() { os.Exit(testenv.Run(testenv.ClusterLane, demo)) }

func demo(ctx context.Context) error {
	config, err := testenv.AdminConfig()
	if err != nil {
		return err
	}
	fmt.Printf("\nStarting a pod of %d MiB with rekindle.dev/sleep-after: 3s, which kubelet probes each second...\n", weightsMiB)
	pod, err := fleet.StartSleepy(ctx, kubernetes.NewForConfigOrDie(config), "3s", fleet.Model(weightsMiB, 0)...)
	if err != nil {
		return err
	}
	awake, awakeErr := observe.Unreclaimable(pod.ContainerID)
	fmt.Printf("Awake, it takes %d MiB, and answers %s.\n", awake>>20, pod.Answer)
	if err := errors.Join(awakeErr, observe.AwaitAsleep(ctx, 1)); err != nil {
		return err
	}
	asleep, asleepErr := observe.Unreclaimable(pod.ContainerID)
	fmt.Printf("Asleep, it takes %d MiB with its helpers, and is still Ready.\n", asleep>>20)
	took, err := pod.Expect(ctx, "/", pod.Answer)
	if err := errors.Join(asleepErr, err); err != nil {
		return err
	}
	fmt.Printf("A request has woken it, and got the same answer in %v.\n", took.Round(time.Millisecond))
	return nil
}
