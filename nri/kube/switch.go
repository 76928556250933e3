package kube

import (
	nodev1 "k8s.io/api/node/v1"

	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// Disabled reports the cluster's switch, once that is known.
func (c *Cluster) Disabled() (disabled, known bool) {
	conn := c.connection.Load()
	if conn == nil || !conn.classesSynced() {
		return false, false
	}
	object, _, _ := conn.classes.GetByKey(podspec.RuntimeClass) // a cache has no errors
	class, exists := object.(*nodev1.RuntimeClass)
	return exists && podspec.Disables(class), true
}
