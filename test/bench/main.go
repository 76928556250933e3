// Command bench measures Rekindle on a throwaway node, each figure beside a baseline from the same
// run. docs/performance.md has the method.
package main

import (
	"context"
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
	{"mapped", testenv.NodeLane, mappedMemory},
	{"hooks", testenv.NodeLane, postRestoreCost},
	{"probe", testenv.NodeLane, captureDelay},
	{"controller", testenv.ClusterLane, controllerAtScale},
}

func main() {
	only := regexp.MustCompile("")
	flag.TextVar(only, "run", only, "run only the benchmarks whose names match this `pattern`")
	inCluster := flag.Bool("cluster", false, "run the benchmarks that need Kubernetes, in place of the others")
	flag.Parse()
	lane := testenv.NodeLane
	if *inCluster {
		lane = testenv.ClusterLane
	}
	os.Exit(testenv.Run(lane, func(ctx context.Context) error { return runAll(ctx, lane, only) }))
}

func runAll(ctx context.Context, lane testenv.Lane, only *regexp.Regexp) error {
	client, err := cri.Connect()
	if err != nil {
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
			return fmt.Errorf("%s: %w", b.name, err)
		}
		results = append(results, measured...)
	}
	return writeTable(os.Stdout, results)
}
