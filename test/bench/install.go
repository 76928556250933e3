package main

import (
	"context"
	"time"

	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
)

// installTime counts containerd's restart in, although the bound does not ask for that.
func installTime(ctx context.Context, _ *cri.Client) ([]result, error) {
	var took, bound samples
	for range 5 {
		if err := command.Run(command.New(ctx, "rekindle", "uninstall")); err != nil {
			return nil, err
		}
		began := time.Now()
		if err := testenv.Reinstall(ctx); err != nil {
			return nil, err
		}
		took.addTime(time.Since(began))
	}
	bound.addTime(5 * time.Second)
	return []result{{
		name:     "Install on a live node, with containerd's restart, against its bound",
		measured: took,
		baseline: bound,
		target:   1,
	}}, nil
}
