// Command bench measures Rekindle on a throwaway node, each figure beside a baseline from the same
// run. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
)

type benchmark struct {
	name string
	lane testenv.Lane
	run  func(context.Context, *cri.Client) ([]result, error)
}

var benchmarks = []benchmark{
	{"install", testenv.NodeLane, installTime},
	{"sizes", testenv.NodeLane, restoreBySize},
	{"large", testenv.NodeLane, largeAgainstSmall},
	{"small", testenv.NodeLane, restoreSmall},
	{"release", testenv.NodeLane, againstRelease},
	{"empty", testenv.NodeLane, againstEmpty},
	{"cold", testenv.NodeLane, againstColdStart},
	{"jvm", testenv.NodeLane, restoreJVM},
	{"chunks", testenv.NodeLane, manyChunks},
	{"go", testenv.NodeLane, goHolder.measure},
	{"node", testenv.NodeLane, nodeHolder.measure},
	{"redis", testenv.NodeLane, redisHolder.measure},
	{"torch", testenv.NodeLane, torchHolder.measure},
	{"huge", testenv.NodeLane, lostHugePages},
	{"inside", testenv.NodeLane, growthInside},
	{"around", testenv.NodeLane, growthAround},
	{"pss", testenv.NodeLane, sharedMemory},
	{"many", testenv.NodeLane, manyAtOnce},
	{"freeze", testenv.NodeLane, freezeTime},
	{"call", testenv.NodeLane, handedOn},
	{"hooks", testenv.NodeLane, postRestoreCost},
	{"probe", testenv.NodeLane, captureDelay},
	{"fetch", testenv.NodeLane, fetchAgainstPull},
	{"moving", testenv.NodeLane, memoryWhileSharing},
	{"ready", testenv.ClusterLane, creationToReady},
	{"kubelet", testenv.ClusterLane, captureAgainstKubelet},
	{"idle", testenv.ClusterLane, idleDaemon},
	{"controller", testenv.ClusterLane, controllerAtScale},
	{"wake", testenv.ClusterLane, wakeTimes},
	{"awake", testenv.ClusterLane, awakeThroughput},
	{"keep", testenv.SharingLane, keepState},
}

func main() {
	if isStopwatch() {
		if err := runStopwatch(os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	only := regexp.MustCompile("")
	flag.TextVar(only, "run", only, "run only the benchmarks whose names match this `pattern`")
	laneName := flag.String("lane", string(testenv.NodeLane), "run the benchmarks of this `lane`: node, cluster or sharing")
	out := flag.String("out", "bin/bench", "the `directory` for the results in JSON, and the chart")
	flag.Parse()
	lane := testenv.Lane(*laneName)
	os.Exit(testenv.Run(lane, func(ctx context.Context) error { return runAll(ctx, lane, only, *out) }, testenv.JavaImage))
}

func runAll(ctx context.Context, lane testenv.Lane, only *regexp.Regexp, out string) error {
	client, err := cri.Connect()
	if err := errors.Join(err, configurePlainRunc()); err != nil {
		return err
	}
	defer client.Close()
	var results []result
	for _, b := range benchmarks {
		if b.lane != lane || !only.MatchString(b.name) {
			continue
		}
		fmt.Fprintln(os.Stderr, "bench: running", b.name)
		measured, err := b.run(ctx, client)
		if err != nil {
			return errors.Join(fmt.Errorf("%s: %w", b.name, err), writeTable(os.Stdout, results))
		}
		results = append(results, measured...)
	}
	return errors.Join(writeTable(os.Stdout, results), writeFiles(out, string(lane), results))
}
