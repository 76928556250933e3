// Package fleet starts and times the replicas of one service, for the demo and the benchmarks.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// Probe is the setting that has a service captured once it answers.
const Probe = "checkpointReadinessProbe: {httpGet: {path: /, port: 8080}, timeoutSeconds: 30}"

// A Fleet is a service that answers GET / with a JSON string.
type Fleet struct {
	client    *cri.Client
	namespace string
	settings  string
	command   []string
	// answer is the source's, which every clone must give.
	answer string
}

var serial atomic.Int64

// New describes a service. settings are the fields of a YAML flow mapping.
func New(client *cri.Client, settings string, command ...string) *Fleet {
	return &Fleet{client: client, namespace: fmt.Sprint("fleet-", serial.Add(1)), settings: settings, command: command}
}

// Model is the command of test/workloads/python/model.py.
func Model(mebibytes, trees int) []string {
	return []string{"python3", "/app/model.py", fmt.Sprint(mebibytes), fmt.Sprint(trees)}
}

// A Replica is a running container of the service.
type Replica struct {
	*cri.Container
	Server observe.Server
	Answer string
	// Took is the time from CRI's CreateContainer, in a sandbox that was ready, to the first answer.
	Took time.Duration
}

// Start starts a replica, restored or not, and waits for its first answer.
func (f *Fleet) Start(ctx context.Context) (*Replica, error) {
	pod, err := f.client.RunPod(ctx, cri.PodConfig{
		Name: fmt.Sprint("replica-", serial.Add(1)), Namespace: f.namespace, RuntimeHandler: testenv.RuntimeHandler,
		Annotations: map[string]string{"rekindle.dev/containers": "- {name: main, " + f.settings + "}"},
	})
	if err != nil {
		return nil, err
	}
	r, began := &Replica{Server: observe.ServerAt(pod.IP)}, time.Now()
	if r.Container, err = pod.Run(ctx, &runtimeapi.ContainerConfig{Command: f.command}); err == nil {
		r.Answer, err = r.Get(ctx, "/")
	}
	r.Took = time.Since(began)
	return r, err
}

// Source starts the first replica, and waits for its capture.
func (f *Fleet) Source(ctx context.Context) (*Replica, error) {
	r, err := f.Start(ctx)
	if err == nil {
		f.answer = r.Answer
		_, err = observe.Expect(ctx, r.ID, observe.Capture, "Captured")
	}
	return r, err
}

// Clone starts a replica that must be restored, and must answer as the source did.
func (f *Fleet) Clone(ctx context.Context) (*Replica, error) {
	r, err := f.Start(ctx)
	if err == nil {
		_, err = observe.Expect(ctx, r.ID, observe.Start, "Restored")
	}
	if err == nil && r.Answer != f.answer {
		err = fmt.Errorf("a clone answers %q, and its source %q", r.Answer, f.answer)
	}
	return r, err
}

// Forget removes the service's snapshots.
func (f *Fleet) Forget(ctx context.Context) error { return observe.RemoveSnapshots(ctx, f.namespace) }

// Get asks the replica for a path.
func (r *Replica) Get(ctx context.Context, path string) (string, error) {
	return observe.Ask[string](ctx, r.Server, http.MethodGet, path, "")
}

// Expect is Get for an answer that is known, and returns how long it took.
func (r *Replica) Expect(ctx context.Context, path, want string) (time.Duration, error) {
	began := time.Now()
	got, err := r.Get(ctx, path)
	if err == nil && got != want {
		err = fmt.Errorf("%s of %s is %q, want %q", path, r.Pod.Name, got, want)
	}
	return time.Since(began), err
}

// PSS is the memory that replicas use together, with a shared page counted once.
func PSS(ctx context.Context, replicas ...*Replica) (int64, error) {
	pids := make([]int, len(replicas))
	for i, r := range replicas {
		var err error
		if pids[i], err = r.PID(ctx); err != nil {
			return 0, err
		}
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
