package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

// A Replica is a container of the service, in a pod of its own.
type Replica struct {
	*cri.Container
	Server observe.Server
	Answer string
	// Took is the time from CRI's CreateContainer, in a sandbox that was ready, to the first answer.
	Took time.Duration

	config *runtimeapi.ContainerConfig
}

// Run makes the container and waits for its first answer. beforeStart may be nil.
func (r *Replica) Run(ctx context.Context, beforeStart func() error) error {
	began := time.Now()
	created, err := r.Pod.Create(ctx, r.config)
	if err != nil {
		return err
	}
	r.Container = created
	if beforeStart != nil {
		if err := beforeStart(); err != nil {
			return err
		}
	}
	err = r.Start(ctx)
	if err == nil {
		r.Answer, err = r.Get(ctx, "/")
	}
	r.Took = time.Since(began)
	return err
}

// Get asks the replica for a path.
func (r *Replica) Get(ctx context.Context, path string) (string, error) {
	return observe.Ask[string](ctx, r.Server, http.MethodGet, path, "")
}

// Expect is Get for an answer that is known, and returns how long it took.
func (r *Replica) Expect(ctx context.Context, path, want string) (time.Duration, error) {
	began := time.Now()
	got, err := r.Get(ctx, path)
	if err == nil && got != want {
		err = fmt.Errorf("%s of %s is %q, want %q", path, r.Server, got, want)
	}
	return time.Since(began), err
}

// Cgroup is the one that has all of the replica's processes.
func (r *Replica) Cgroup(ctx context.Context) (kernel.Cgroup, error) {
	pid, err := r.PID(ctx)
	if err != nil {
		return "", err
	}
	return kernel.ProcessOf(pid).Freezer()
}

// PSS is the memory that replicas and their guards use together, with a shared page counted once.
func PSS(ctx context.Context, replicas ...*Replica) (int64, error) {
	var pids []int
	for _, r := range replicas {
		cgroup, err := r.Cgroup(ctx)
		if err != nil {
			return 0, err
		}
		pids = slices.Concat(pids, cgroup.AllPIDs(), stage.Guards(r.ID))
	}
	return observe.PSS(pids...)
}

// Remove removes the replicas' pods.
func Remove(ctx context.Context, replicas ...*Replica) (err error) {
	for _, r := range replicas {
		err = errors.Join(err, r.Pod.Remove(ctx))
	}
	return err
}
