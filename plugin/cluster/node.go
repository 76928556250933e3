package cluster

import (
	"context"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-dev/rekindle/plugin/exchange"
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
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	_, err := c.Client().Nodes().Patch(ctx, c.nodeName, types.MergePatchType, changes.Patch(""), metav1.PatchOptions{})
	return err
}
