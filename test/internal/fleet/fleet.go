// Package fleet starts and times the replicas of one service, for the demo and the benchmarks.
package fleet

import (
	"context"
	"fmt"
	"sync/atomic"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// Probe is the setting that has a service captured once it answers.
const Probe = "checkpointReadinessProbe: {httpGet: {path: /, port: 8080}, timeoutSeconds: 30}"

// A Fleet is a service that answers GET / with a JSON string.
type Fleet struct {
	// Pod and Container are every replica's. They may be changed before the first.
	Pod       cri.PodConfig
	Container *runtimeapi.ContainerConfig

	client *cri.Client
	// answer is the source's, which every clone must give.
	answer string
}

var serial atomic.Int64

// New describes a service. settings are the fields of a YAML flow mapping.
func New(client *cri.Client, settings string, command ...string) *Fleet {
	f := Plain(client, command...)
	f.Pod.RuntimeHandler = testenv.RuntimeHandler
	f.Pod.Annotations = map[string]string{"rekindle.dev/containers": "- {name: main, " + settings + "}"}
	return f
}

// Plain describes a service that runs without Rekindle.
func Plain(client *cri.Client, command ...string) *Fleet {
	return &Fleet{
		client: client, Pod: cri.PodConfig{Namespace: fmt.Sprint("fleet-", serial.Add(1))},
		Container: &runtimeapi.ContainerConfig{Command: command, Image: &runtimeapi.ImageSpec{Image: testenv.WorkloadsImage}},
	}
}

// Model is the command of test/workloads/python/model.py.
func Model(mebibytes, trees int) []string {
	return []string{"python3", "/app/model.py", fmt.Sprint(mebibytes), fmt.Sprint(trees)}
}

// Sandbox returns a replica whose container is yet to be made.
func (f *Fleet) Sandbox(ctx context.Context) (*Replica, error) {
	config := f.Pod
	config.Name = fmt.Sprint("replica-", serial.Add(1))
	pod, err := f.client.RunPod(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Replica{Container: &cri.Container{Pod: pod}, Server: observe.ServerAt(pod.IP), config: f.Container}, nil
}

// Start starts a replica, restored or not, and waits for its first answer.
func (f *Fleet) Start(ctx context.Context) (*Replica, error) {
	r, err := f.Sandbox(ctx)
	if err != nil {
		return nil, err
	}
	return r, r.Run(ctx, nil)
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

// Clone starts a replica that must pass CheckClone.
func (f *Fleet) Clone(ctx context.Context) (*Replica, error) {
	r, err := f.Start(ctx)
	if err != nil {
		return r, err
	}
	return r, f.CheckClone(ctx, r)
}

// CheckClone fails unless a replica was restored, and has answered as the source did.
func (f *Fleet) CheckClone(ctx context.Context, r *Replica) error {
	_, err := observe.Expect(ctx, r.ID, observe.Start, "Restored")
	if err == nil && r.Answer != f.answer {
		err = fmt.Errorf("a clone answers %q, and its source %q", r.Answer, f.answer)
	}
	return err
}

// Forget removes the service's snapshots.
func (f *Fleet) Forget(ctx context.Context) error {
	return observe.RemoveSnapshots(ctx, f.Pod.Namespace)
}
