package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

// label labels the Node once the node's checks pass. It leaves the label if they fail later:
// pods then start cold, while without it they could not be scheduled, and a DaemonSet's would be deleted.
func (a *Agent) label(ctx context.Context, _ job) error {
	if node := a.cluster.node(); node == nil || isLabelled(node) {
		return nil
	}
	if err := a.daemon.Check(ctx); err != nil {
		return err
	}
	const patch = `{"metadata":{"labels":{%q:"true"},"annotations":{%q:"true"}}}`
	return a.patch(ctx, fmt.Appendf(nil, patch, exchange.ReadyLabel, exchange.CheckedKey))
}

func isLabelled(node *corev1.Node) bool {
	return node.Labels[exchange.ReadyLabel] == "true" && node.Annotations[exchange.CheckedKey] == "true"
}

// publish tells the controller what the node can do, and what it has pushed.
func (a *Agent) publish(ctx context.Context, _ job) error {
	info := exchange.ThisRelease()
	info.DefaultRuntime = a.defaultRuntime.Load()
	info.Sandboxed = a.sandboxed.Load()
	info.Sharing = a.daemon.Sharing != nil
	var pushes exchange.Pushes
	if info.Sharing {
		pushes = a.daemon.Sharing.Pushes()
	}
	if err := a.annotate(ctx, exchange.InfoKey, exchange.Encode(info)); err != nil {
		return err
	}
	if len(pushes) == 0 {
		return a.removeAnnotation(ctx, exchange.PushesKey)
	}
	return a.annotate(ctx, exchange.PushesKey, exchange.Encode(pushes))
}

// annotations returns none while the watch does not have the Node.
func (a *Agent) annotations() map[string]string {
	if node := a.cluster.node(); node != nil {
		return node.Annotations
	}
	return nil
}

func (a *Agent) annotate(ctx context.Context, key, value string) error {
	if node := a.cluster.node(); node == nil || node.Annotations[key] == value {
		return nil
	}
	return a.patch(ctx, exchange.Annotations{key: &value}.Patch(""))
}

func (a *Agent) removeAnnotation(ctx context.Context, key string) error {
	if _, exists := a.annotations()[key]; !exists {
		return nil
	}
	return a.patch(ctx, exchange.Annotations{key: nil}.Patch(""))
}

func (a *Agent) patch(ctx context.Context, patch []byte) error {
	api := a.cluster.api.Load()
	node, err := patchNode(ctx, api.core, a.cluster.nodeName, patch)
	if err == nil {
		api.nodes.objects.Mutation(node) // or a job could run again before the watch shows that it is done
	}
	return err
}

// Withdraw takes off a Node what its daemon has put there. Without a kubeconfig there is nothing.
func Withdraw(ctx context.Context, kubeconfig, nodeName string) error {
	if kubeconfig == "" {
		return nil
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client, err := newClient(config, corev1.SchemeGroupVersion)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null},"annotations":{%q:null,%q:null,%q:null,%q:null}}}`,
		exchange.ReadyLabel, exchange.InfoKey, exchange.CheckedKey, exchange.CopiesKey, exchange.PushesKey)
	if _, err := patchNode(ctx, client, nodeName, patch); err != nil {
		return err
	}
	names, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	return deleteInventories(ctx, names, nodeName, nil)
}

func patchNode(ctx context.Context, client *rest.RESTClient, name string, patch []byte) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	node := &corev1.Node{}
	return node, client.Patch(types.MergePatchType).Resource("nodes").Name(name).Body(patch).Do(ctx).Into(node)
}
