package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

const (
	crowdPods, crowdSnapshots, crowdNodes = 5000, 1000, 50
	namespace                             = metav1.NamespaceDefault
)

// controllerAtScale fills the API server with pods on Nodes that have no kubelet, and then asks a real pod.
func controllerAtScale(ctx context.Context, _ *cri.Client) ([]result, error) {
	c, err := kube.Connect()
	if err != nil {
		return nil, err
	}
	template := kube.Template(kube.WarmProbe)
	template.Annotations[settings.AnnotationSnapshot] = "manual"
	source := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "source", Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	source.Spec.NodeName = testenv.NodeName
	if err := errors.Join(c.Create(ctx, source), makeCrowd(ctx, c)); err != nil {
		return nil, err
	}

	var memory, limit samples
	limit.addBytes(128 << 20)
	// Once after it has served them all, and once after a start that finds them all there.
	for _, restart := range []bool{false, true} {
		peak, err := idleController(ctx, restart)
		if err != nil {
			return nil, err
		}
		memory.addBytes(peak)
	}

	var through, direct, bound samples
	bound.addTime(200 * time.Millisecond)
	for i := range 21 {
		if err := timeRequest(ctx, c, source, i, true, &through); err != nil {
			return nil, err
		}
		if err := timeRequest(ctx, c, source, i, false, &direct); err != nil {
			return nil, err
		}
	}
	return []result{
		{name: "Controller's peak memory, against its bound", measured: memory.worst(), baseline: limit, target: 1},
		{name: "Slowest PodSnapshot to reach the node, against its bound", measured: through.worst(), baseline: bound, target: 1},
		{name: "A PodSnapshot reaching the node, against a bare annotation", measured: through, baseline: direct},
	}, nil
}

func each(ctx context.Context, count int, run func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { return run(ctx, i) })
	}
	return group.Wait()
}

func newPodSnapshot(name, pod string) *v1alpha1.PodSnapshot {
	s := &v1alpha1.PodSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	s.Spec.Source.PodRef.Name = pod
	return s
}

// makeCrowd answers half of the PodSnapshots in their nodes' place, and leaves the others waiting.
func makeCrowd(ctx context.Context, c client.Client) error {
	if err := each(ctx, crowdNodes, func(ctx context.Context, i int) error {
		annotations := map[string]string{exchange.InfoKey: exchange.Encode(exchange.ThisRelease())}
		return c.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("idle-", i), Annotations: annotations}})
	}); err != nil {
		return err
	}
	if err := each(ctx, crowdPods, func(ctx context.Context, i int) error {
		template := kube.Template(kube.WarmProbe, kube.HTTPLifecycle)
		template.Annotations["example.com/ballast"] = strings.Repeat("x", 2<<10)
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace = namespace
		pod.Name = fmt.Sprint("crowd-", i)
		pod.Spec.NodeName = fmt.Sprint("idle-", i%crowdNodes)
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		if err := c.Create(ctx, pod); err != nil || i >= crowdSnapshots {
			return err
		}
		s := newPodSnapshot(pod.Name, pod.Name)
		if err := c.Create(ctx, s); err != nil || i%2 == 0 {
			return err
		}
		settings := json.RawMessage(`{"checkpointReadinessProbe":{"httpGet":{"port":8080}},"memory":"Auto"}`)
		answer := exchange.Answer{
			Final:    true,
			Snapshot: &exchange.Snapshot{ID: "0123456789abcdef", Container: "main", Bytes: 1 << 30, Settings: settings},
		}
		report := exchange.Encode(exchange.PodReport{
			PodUID:   string(pod.UID),
			Selected: []string{"main"},
			Containers: map[string]exchange.ContainerReport{
				"main": {Answers: map[string]exchange.Answer{string(s.UID): answer}},
			},
		})
		return c.Patch(ctx, pod, client.RawPatch(types.MergePatchType, exchange.Annotations{exchange.ReportKey: &report}.Patch("")))
	}); err != nil {
		return err
	}
	return wait.For(ctx, observe.Patience, "the PodSnapshots' status", func(ctx context.Context) error {
		var list v1alpha1.PodSnapshotList
		err := c.List(ctx, &list)
		var seen, ready int
		for _, s := range list.Items {
			if seen += min(len(s.Status.Conditions), 1); meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.Ready) {
				ready++
			}
		}
		if seen != crowdSnapshots || ready != crowdSnapshots/2 {
			return fmt.Errorf("%d have one, and %d are ready (%w)", seen, ready, err)
		}
		return nil
	})
}

// idleController returns the controller's peak resident memory, and fails if it writes while nothing changes.
func idleController(ctx context.Context, restart bool) (peak int64, err error) {
	if restart {
		if err := testenv.Controller.Restart(ctx); err != nil {
			return 0, err
		}
	}
	before, err := observe.AwaitIdleController(ctx, crowdSnapshots)
	if err != nil {
		return 0, err
	}
	const idle = 30 * time.Second
	time.Sleep(idle)
	after, err := observe.AwaitIdleController(ctx, crowdSnapshots)
	if err != nil {
		return 0, err
	} else if after.Writes != before.Writes || (restart && after.Writes > 0) {
		return 0, fmt.Errorf("the idle controller went from %d writes to %d", before.Writes, after.Writes)
	}
	fmt.Fprintf(os.Stderr, "bench: the controller made no write in %v\n", idle)
	return memoryOf(ctx, testenv.Controller, "VmHWM")
}

// timeRequest times from before the first call to the daemon's log line. The request's probe never
// passes, so that no capture disturbs the next.
func timeRequest(ctx context.Context, c client.Client, pod *corev1.Pod, round int, throughController bool, times *samples) error {
	never := v1alpha1.ContainerSettings{
		Name:     "main",
		Settings: v1alpha1.Settings{CheckpointReadinessProbe: &v1alpha1.Probe{File: &v1alpha1.File{Path: "/never"}}},
	}
	s := newPodSnapshot(fmt.Sprint("timed-", round), pod.Name)
	id := fmt.Sprint("bare-", round)
	s.Spec.Containers = append(s.Spec.Containers, never)
	annotate := func(value *string) error {
		patch := exchange.Annotations{exchange.RequestPrefix + id: value}.Patch("")
		return c.Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch))
	}
	settings, err := json.Marshal(s.Spec.Containers)
	if err != nil {
		return err
	}

	began := time.Now()
	if throughController {
		err = c.Create(ctx, s)
		id = string(s.UID)
	} else {
		err = annotate(new(exchange.Encode(exchange.Request{PodUID: string(pod.UID), Name: id, Settings: settings})))
	}
	if err != nil {
		return err
	}
	arrived, err := observe.AwaitRequest(ctx, id)
	if err != nil {
		return err
	}
	if times.addTime(arrived.Sub(began)); !throughController {
		return annotate(nil)
	}
	if err := c.Delete(ctx, s); err != nil {
		return err
	}
	return wait.For(ctx, observe.Patience, "the PodSnapshot to go", func(ctx context.Context) error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(s), s); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("it is still there")
	})
}
