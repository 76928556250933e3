// Command dist builds a release: a tarball for each architecture, an image, the chart and their checksums.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/rekindle-dev/rekindle/test/internal/bundle"
)

func main() {
	out := flag.String("out", "dist", "the `folder` to write to")
	version := flag.String("version", "", "such as 1.2.3")
	arches := flag.String("arch", runtime.GOARCH, "amd64, arm64, or both with a space between")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	names, err := bundle.Dist(ctx, *out, strings.TrimPrefix(*version, "v"), strings.Fields(*arches))
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
	for _, name := range names {
		fmt.Println(filepath.Join(*out, name))
	}
}
