package nri

import (
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// disabled returns nil unless the node's switch or the cluster's has turned Rekindle off.
func (d *daemon) disabled() *reason.Outcome {
	if d.config.Disabled {
		return new(record.DisabledOnNode())
	}
	off, known := d.cluster.Disabled()
	if off || !known && d.cluster.Configured() && d.store.Disabled() {
		return new(reason.Disabled.Because("capture and restore are off in this cluster; remove %s from the RuntimeClass %s to turn them on", podspec.DisabledKey, podspec.RuntimeClass))
	}
	return nil
}

func (d *daemon) recordSwitch() {
	if off, known := d.cluster.Disabled(); known && off != d.store.Disabled() {
		logFailure("record the cluster's switch", d.store.SetDisabled(off))
	}
}
