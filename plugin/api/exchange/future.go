package exchange

import (
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// FutureKey is the key of a Future, which the controller writes on each pod that keeps its state.
const FutureKey = "controller.rekindle.dev/future"

// Future says whether a pod's state would have a successor. A node may not read the pod's owners to find out.
type Future struct {
	// PodUID tells an answer that was copied from another pod.
	PodUID string `json:"podUID"`
	// Final is set on the answer that was given after the pod's deletion. No other decides a stop.
	Final bool `json:"final,omitempty"`
	// Refusal is nil if the state is wanted.
	Refusal *reason.Outcome `json:"refusal,omitempty"`
	// Replaced is set if the successor is made at once.
	Replaced bool `json:"replaced,omitempty"`
	// Owner is nil for a pod that stands alone.
	Owner *Owner `json:"owner,omitempty"`
	// Leaving is a pod of the same Deployment that is being stopped, and may yet leave its state to this one.
	Leaving *Leaving `json:"leaving,omitempty"`
	// Beside is set if another pod of that Deployment runs on.
	Beside bool `json:"beside,omitempty"`
}

// Owner is a Deployment or a StatefulSet.
type Owner struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// Leaving is a pod and the end of its grace period.
type Leaving struct {
	Pod   string    `json:"pod"`
	Until time.Time `json:"until"`
}

// FutureOf reports false until the controller has answered.
func FutureOf(podUID string, annotations map[string]string) (Future, bool) {
	future, ok := decode[Future](annotations[FutureKey])
	if !ok || future.PodUID != podUID {
		return Future{}, false
	}
	return future, true
}
