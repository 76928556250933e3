// Package kube is the daemon's side of the API server, under the kubelet's own identity. [Cluster] answers questions from
// watches, [Agent] keeps up the Node and carries out its orders, and [Reporter] writes the conditions and events of pods.
// The daemon works without an API server, so every answer here may be "not known".
package kube

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// PodRef names a pod as the node knows it.
type PodRef struct{ Namespace, Name, UID string }

// refOf knows that a static pod runs under another UID than its mirror in the API has.
func refOf(pod *corev1.Pod) PodRef {
	ref := PodRef{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}
	if static, ok := pod.Annotations[corev1.MirrorPodAnnotationKey]; ok {
		ref.UID = static
	}
	return ref
}

// Cluster is what the node knows of its cluster. The objects that it returns must not be changed.
type Cluster struct {
	config   config.Config
	nodeName string
	// api is never nil. It is empty until there is a kubeconfig.
	api    atomic.Pointer[connection]
	tooOld atomic.Pointer[reason.Outcome]
	pauses pauses
	leases leases

	mu sync.Mutex
	// withdrawn says when each request was withdrawn, by its ID.
	withdrawn map[string]time.Time
}

// New returns a cluster that knows only what the last daemon has recorded, until an [Agent] runs.
func New(cfg config.Config) *Cluster {
	c := &Cluster{config: cfg, nodeName: cfg.Node(), withdrawn: map[string]time.Time{}}
	c.api.Store(&connection{})
	c.leases.lists = expiring.NewExpiring()
	maps.Copy(c.withdrawn, readRecord[map[string]time.Time](c, store.WithdrawnFile))
	return c
}

// Configured reports whether there is an API server to wait for.
func (c *Cluster) Configured() bool { return c.config.Kubeconfig != "" }

// Pod returns nil for a pod that the watch does not have.
func (c *Cluster) Pod(ref PodRef) *corev1.Pod {
	pod := c.api.Load().pods.get(ref.Namespace + "/" + ref.Name)
	if pod == nil || refOf(pod) != ref {
		return nil
	}
	return pod
}

// Hurry has the watches that have failed try again now. A new pod is a sign that the API server is back.
func (c *Cluster) Hurry() { c.pauses.hurry() }

// AwaitPod is Pod for one that kubelet has just heard of. It waits until ctx ends, unless there is no API server.
func (c *Cluster) AwaitPod(ctx context.Context, ref PodRef) *corev1.Pod {
	c.Hurry()
	pace := wait.Backoff{Duration: 2 * time.Millisecond, Factor: 1.2, Steps: 100, Cap: time.Second}
	_ = pace.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { // nil says that ctx has ended
		return !c.Configured() || c.Pod(ref) != nil, nil
	})
	return c.Pod(ref)
}

// AwaitPods reports whether the watch has listed the node's pods, and waits some time for that.
func (c *Cluster) AwaitPods(ctx context.Context, patience time.Duration) bool {
	listed := func(context.Context) (bool, error) { return c.api.Load().pods.synced(), nil }
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, patience, true, listed) == nil
}

// node returns nil while the watch does not have the Node.
func (c *Cluster) node() *corev1.Node { return c.api.Load().nodes.get(c.nodeName) }

// KubeletPort is that of kubelet's API, or zero while the Node is not known.
func (c *Cluster) KubeletPort() uint16 {
	if node := c.node(); node != nil {
		return uint16(node.Status.DaemonEndpoints.KubeletEndpoint.Port)
	}
	return 0
}

// NodeIPs returns the addresses that kubelet gives the pods on the node's network.
func (c *Cluster) NodeIPs() []netip.Addr {
	node := c.node()
	if node == nil {
		return nil
	}
	var ips []netip.Addr
	for _, address := range node.Status.Addresses {
		ip, err := netip.ParseAddr(address.Address)
		if err == nil && address.Type == corev1.NodeInternalIP {
			ips = append(ips, ip)
		}
	}
	return ips
}

// Namespace returns nil for one that the watch does not have.
func (c *Cluster) Namespace(name string) *metav1.PartialObjectMetadata {
	return c.api.Load().namespaces.get(name)
}

// Owner returns the UID of the PodSnapshot of a name, or "" for none. It is nil while that is not known.
// A registry cannot be trusted to tell.
func (c *Cluster) Owner(namespace, name string) *string {
	owners := c.api.Load().owners
	if !owners.synced() {
		return nil
	}
	return new(liveUID(owners.get(namespace + "/" + name)))
}

// ListOwners returns the UID of each PodSnapshot. It asks the API server, because the watch may have been cut off for any time.
func (c *Cluster) ListOwners(ctx context.Context) (map[cache.ObjectName]string, error) {
	client := c.api.Load().metadata
	if client == nil {
		return nil, errors.New("there is no API server")
	}
	list, err := client.Resource(podSnapshots).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	owners := map[cache.ObjectName]string{}
	for _, item := range list.Items {
		owners[cache.MetaObjectToName(&item)] = liveUID(&item)
	}
	return owners, nil
}

// liveUID returns "" for an object that is gone or going.
func liveUID(object *metav1.PartialObjectMetadata) string {
	if object == nil || object.DeletionTimestamp != nil {
		return ""
	}
	return string(object.UID)
}
