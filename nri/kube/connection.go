package kube

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

var (
	namespaces   = corev1.SchemeGroupVersion.WithResource("namespaces")
	podSnapshots = v1alpha1.GroupVersion.WithResource("podsnapshots")
	inventories  = v1alpha1.GroupVersion.WithResource("snapshotinventories")
	revocations  = v1alpha1.GroupVersion.WithResource("snapshotrevocations")
)

// requestLimit ends a request to an API server that has stopped answering.
const requestLimit = 30 * time.Second

// connection holds the clients and the watches. Any of them may be nil.
type connection struct {
	core       *rest.RESTClient
	metadata   metadata.Interface
	pods       *watch[corev1.Pod]
	nodes      *watch[corev1.Node]
	classes    *watch[nodev1.RuntimeClass]
	namespaces *watch[metav1.PartialObjectMetadata]
	owners     *watch[metav1.PartialObjectMetadata]
	// inventories are the node's own.
	inventories, revocations *watch[metav1.PartialObjectMetadata]
	kept                     *rest.RESTClient
	states                   *watch[v1alpha1.KeptState]
}

// connect waits for a kubeconfig, which kubelet writes only when the node joins a cluster. The watches do not run yet.
func (c *Cluster) connect(ctx context.Context) (*connection, error) {
	var config *rest.Config
	var logged sync.Once
	err := wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(context.Context) (_ bool, err error) {
		config, err = clientcmd.BuildConfigFromFlags("", c.config.Kubeconfig)
		if err == nil {
			_, err = rest.HTTPClientFor(config) // its certificate may come later still
		}
		if err != nil {
			logged.Do(func() { slog.Warn("waiting for a kubeconfig", "error", err) })
		}
		return err == nil, nil
	})
	if err != nil {
		return nil, err
	}
	config.UserAgent = "rekindled"
	config.QPS, config.Burst = 50, 100 // as kubelet's
	core, coreErr := newClient(config, corev1.SchemeGroupVersion)
	classes, classErr := newClient(config, nodev1.SchemeGroupVersion)
	names, namesErr := metadata.NewForConfig(config)
	kept, keptErr := newClient(config, v1alpha1.GroupVersion)
	if err := errors.Join(coreErr, classErr, namesErr, keptErr); err != nil {
		return nil, err
	}
	api := &connection{
		core:       core,
		metadata:   names,
		pods:       watchSelected[corev1.Pod](core, "pods", "spec.nodeName", c.nodeName),
		nodes:      watchSelected[corev1.Node](core, "nodes", "metadata.name", c.nodeName),
		classes:    watchSelected[nodev1.RuntimeClass](classes, "runtimeclasses", "metadata.name", podspec.RuntimeClass),
		namespaces: watchNames(names.Resource(namespaces), "", "the snapshots of a deleted namespace stay"),
		owners:     watchNames(names.Resource(podSnapshots), "", "no PodSnapshot is fetched"),

		inventories: watchNames(names.Resource(inventories), c.nodeName, "the node's snapshots are not listed"),
		revocations: watchNames(names.Resource(revocations), "", "no snapshot is revoked"),

		kept:   kept,
		states: newWatch[v1alpha1.KeptState](cache.NewListWatchFromClient(kept, keptStates, "", fields.Everything())),
	}
	api.states.ifForbidden = "no pod's state is kept"
	c.api.Store(api)
	return api, nil
}

// newClient stands in for client-go's typed clients. Those bring every group of Kubernetes into each node's memory.
func newClient(config *rest.Config, group schema.GroupVersion) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), nodev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion = &group
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.APIPath = "/apis"
	if group == corev1.SchemeGroupVersion {
		config.APIPath = "/api"
	}
	config.ContentType = runtime.ContentTypeProtobuf
	if group == v1alpha1.GroupVersion {
		config.ContentType = runtime.ContentTypeJSON // custom resources have no other
	}
	return rest.RESTClientFor(config)
}
