package kube

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

// Node returns the Node, which must not be changed, or nil.
func (c *Cluster) Node() *corev1.Node {
	conn := c.connection.Load()
	if conn == nil {
		return nil
	}
	object, _, _ := conn.nodes.GetByKey(c.nodeName) // a cache has no errors
	node, _ := object.(*corev1.Node)
	return node
}

// NodeIPs returns the addresses that kubelet gives the pods on the node's network.
func (c *Cluster) NodeIPs() (ips []netip.Addr) {
	if node := c.Node(); node != nil {
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
				ips = append(ips, ip)
			}
		}
	}
	return ips
}

// AnnotateNode may be called once Node has returned one.
func (c *Cluster) AnnotateNode(ctx context.Context, changes exchange.Annotations) error {
	return patchNode(ctx, c.Client(), c.nodeName, changes.Patch(""))
}

// LabelNode sets [exchange.ReadyLabel], and may be called once Node has returned one.
func (c *Cluster) LabelNode(ctx context.Context) error {
	return patchNode(ctx, c.Client(), c.nodeName, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, exchange.ReadyLabel))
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
	client, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return err
	}
	return patchNode(ctx, client, nodeName, fmt.Appendf(nil, `{"metadata":{"labels":{%q:null},"annotations":{%q:null}}}`, exchange.ReadyLabel, exchange.InfoKey))
}

func patchNode(ctx context.Context, client *typedcorev1.CoreV1Client, name string, patch []byte) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	_, err := client.Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
