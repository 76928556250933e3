// Package kube is the node's view of the API server, under the kubelet's own identity. The
// daemon works without one, so every answer here may be "not known".
package kube

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	typednodev1 "k8s.io/client-go/kubernetes/typed/node/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// PodRef names a pod as the node knows it.
type PodRef struct{ Namespace, Name, UID string }

// Cluster watches a node and its pods.
type Cluster struct {
	kubeconfig, nodeName string
	connection           atomic.Pointer[connection]
	owners, namespaces   atomic.Pointer[names]
}

type connection struct {
	client               *typedcorev1.CoreV1Client
	pods, nodes, classes cache.Store
	classesSynced        func() bool
}

// New returns a cluster that knows nothing until it runs, and never does without a kubeconfig.
func New(kubeconfig, nodeName string) *Cluster {
	return &Cluster{kubeconfig: kubeconfig, nodeName: nodeName}
}

// Configured reports whether there is an API server to wait for.
func (c *Cluster) Configured() bool { return c.kubeconfig != "" }

// Run watches until ctx ends. It calls podChanged for each pod that appears or changes, and
// nodeChanged for the Node and the RuntimeClass.
func (c *Cluster) Run(ctx context.Context, podChanged func(PodRef), nodeChanged func()) {
	config := c.awaitConfig(ctx)
	if config == nil {
		return
	}
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := typedcorev1.NewForConfig(config)
	classClient, classErr := typednodev1.NewForConfig(config)
	if err := errors.Join(err, classErr); err != nil {
		slog.Error("the kubeconfig cannot be used", "error", err)
		return
	}
	notify := func(object any) {
		if pod, ok := object.(*corev1.Pod); ok {
			podChanged(refOf(pod))
		} else {
			nodeChanged()
		}
	}
	notifyOfClass := func(object any) {
		if _, ok := object.(*nodev1.RuntimeClass); ok {
			nodeChanged()
		}
	}
	watch := func(from cache.Getter, resource, field, value string, kind runtime.Object) (cache.Store, cache.Controller) {
		return cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(from, resource, metav1.NamespaceAll, fields.OneTermEqualSelector(field, value)),
			ObjectType:    kind,
			Handler:       cache.ResourceEventHandlerFuncs{AddFunc: notify, UpdateFunc: func(_, object any) { notify(object) }, DeleteFunc: notifyOfClass},
		})
	}
	pods, podWatcher := watch(client.RESTClient(), "pods", "spec.nodeName", c.nodeName, &corev1.Pod{})
	nodes, nodeWatcher := watch(client.RESTClient(), "nodes", "metadata.name", c.nodeName, &corev1.Node{})
	classes, classWatcher := watch(classClient.RESTClient(), "runtimeclasses", "metadata.name", podspec.RuntimeClass, &nodev1.RuntimeClass{})
	c.connection.Store(&connection{client: client, pods: pods, nodes: nodes, classes: classes, classesSynced: classWatcher.HasSynced})
	var watchers sync.WaitGroup
	watchers.Go(func() { podWatcher.RunWithContext(ctx) })
	watchers.Go(func() { nodeWatcher.RunWithContext(ctx) })
	watchers.Go(func() { classWatcher.RunWithContext(ctx) })
	if cache.WaitForCacheSync(ctx.Done(), classWatcher.HasSynced) {
		nodeChanged() // no event tells that there is none
	}
	watchers.Wait()
}

// awaitConfig waits because kubelet writes its kubeconfig only when the node joins a cluster.
func (c *Cluster) awaitConfig(ctx context.Context) (config *rest.Config) {
	if !c.Configured() {
		return nil
	}
	var logged sync.Once
	if wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(context.Context) (done bool, err error) {
		if config, err = clientcmd.BuildConfigFromFlags("", c.kubeconfig); err == nil {
			_, err = rest.HTTPClientFor(config) // its certificate may come later still
		}
		if err != nil {
			logged.Do(func() { slog.Warn("waiting for a kubeconfig", "error", err) })
		}
		return err == nil, nil
	}) != nil {
		return nil
	}
	config.UserAgent, config.QPS, config.Burst = "rekindled", 50, 100 // as kubelet's
	return config
}

// refOf knows that a static pod runs under another UID than its mirror in the API has.
func refOf(pod *corev1.Pod) PodRef {
	ref := PodRef{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}
	if static, ok := pod.Annotations[corev1.MirrorPodAnnotationKey]; ok {
		ref.UID = static
	}
	return ref
}

// Client returns nil while there is no kubeconfig.
func (c *Cluster) Client() *typedcorev1.CoreV1Client {
	if conn := c.connection.Load(); conn != nil {
		return conn.client
	}
	return nil
}

// Pod returns a pod, which must not be changed, or nil.
func (c *Cluster) Pod(ref PodRef) *corev1.Pod {
	conn := c.connection.Load()
	if conn == nil {
		return nil
	}
	object, _, _ := conn.pods.GetByKey(ref.Namespace + "/" + ref.Name) // a cache has no errors
	if pod, ok := object.(*corev1.Pod); ok && refOf(pod) == ref {
		return pod
	}
	return nil
}

// AwaitPod is Pod for one that kubelet has just heard of. It waits well within the time that NRI gives a plugin.
func (c *Cluster) AwaitPod(ctx context.Context, ref PodRef) (pod *corev1.Pod) {
	if !c.Configured() {
		return nil
	}
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 300*time.Millisecond, true, func(context.Context) (bool, error) {
		pod = c.Pod(ref)
		return pod != nil, nil
	})
	return pod
}
