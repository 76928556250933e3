// Command demo starts a slow service cold on a throwaway node, and restores replicas of it.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/test/internal/fleet"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
)

const (
	weightsMiB = 1024
	trees      = 60
	replicas   = 3
)

func main() { os.Exit(testenv.Run(testenv.NodeLane, demo)) }

func demo(ctx context.Context) error {
	client, err := cri.Connect()
	if err != nil {
		return err
	}
	defer client.Close()
	fmt.Printf("\nThe service fits a scikit-learn forest to random data, and holds %d MiB of random weights.\n", weightsMiB)
	fmt.Println("Starting it cold, and capturing it once it answers...")
	service := fleet.New(client, fleet.Probe, fleet.Model(weightsMiB, trees)...)
	cold, err := service.Source(ctx)
	if err != nil {
		return err
	}
	checksum, err := cold.Get(ctx, "/scan")
	if err != nil {
		return err
	}
	coldMemory, err := fleet.PSS(ctx, cold)
	if err != nil {
		return err
	}
	const row = "%-10s %14v   %-16s %s\n"
	fmt.Printf("\n"+row, "start", "first answer", "answer", "sum of all weights")
	fmt.Printf(row, "cold", cold.Took.Round(time.Millisecond), cold.Answer, checksum)
	if err := fleet.Remove(ctx, cold); err != nil {
		return err
	}

	var clones []*fleet.Replica
	var slowest time.Duration
	for range replicas {
		clone, err := service.Clone(ctx)
		if err == nil {
			_, err = clone.Expect(ctx, "/scan", checksum)
		}
		if err != nil {
			return err
		}
		fmt.Printf(row, "restored", clone.Took.Round(time.Millisecond), clone.Answer, checksum)
		clones = append(clones, clone)
		slowest = max(slowest, clone.Took)
	}
	memory, err := fleet.PSS(ctx, clones...)
	if err != nil {
		return err
	}
	fmt.Printf("\nEach restored replica gave the cold one's answers, at least %.0f times as soon.\n",
		float64(cold.Took)/float64(slowest))
	fmt.Printf("Memory (PSS): the cold one used %d MiB, and the %d restored ones use %d MiB together.\n",
		coldMemory>>20, replicas, memory>>20)
	return nil
}
