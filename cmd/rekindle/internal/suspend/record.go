package suspend

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/snapshot"
	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

// Key is the annotation that holds a workload's Record. It is also a label that no node
// has, which takes a DaemonSet to zero.
const Key = "rekindle.dev/suspended"

// maxRecorded bounds the record of a workload with a snapshot on each of many nodes.
const maxRecorded = 100

// Record is kept on a suspended workload, so that any machine can resume it.
type Record struct {
	Replicas  int32             `json:"replicas"`
	Snapshots []snapshot.Stored `json:"snapshots,omitempty"`
	// Quiesced is set while it is suspended only for a checkpoint.
	Quiesced bool `json:"quiesced,omitempty"`
}

// Current returns the record of a workload that is at zero, or else nil.
func Current(w workload.Workload) *Record {
	if !atZero(w) {
		return nil
	}
	record, _ := recordOf(w) // resume tells of a garbled one
	return record
}

// recordOf returns nil for a workload that has none.
func recordOf(w workload.Workload) (*Record, error) {
	text, ok := w.Object.GetAnnotations()[Key]
	if !ok {
		return nil, nil
	}
	var r Record
	if json.Unmarshal([]byte(text), &r) != nil || r.Replicas < 0 {
		return nil, fmt.Errorf("its annotation %s is garbled; remove that, and set its size yourself", Key)
	}
	return &r, nil
}

// atZero reports whether the workload is meant to have no pods.
func atZero(w workload.Workload) bool {
	switch w.Kind {
	case workload.DaemonSet:
		_, parked := w.Template.Spec.NodeSelector[Key]
		return parked
	case workload.Deployment, workload.StatefulSet, workload.ReplicaSet:
		return w.Replicas == 0
	case workload.Pod:
		_, stored := w.Object.GetAnnotations()[Key]
		return stored
	}
	return false
}

// toZero keeps the size and takes it away in one write, so that no interruption can lose it. Then it waits.
func toZero(ctx context.Context, c *kube.Cluster, ref workload.Ref, record Record) error {
	if ref.Kind == workload.Pod {
		if err := putAway(ctx, c, ref); err != nil {
			return err
		}
		return await(ctx, c, ref, awaitedAtZero)
	}
	err := change(ctx, c, ref, func(w workload.Workload) error {
		if atZero(w) {
			earlier, err := recordOf(w)
			if earlier == nil || !earlier.Quiesced || record.Quiesced {
				return err
			}
			record = Record{Replicas: earlier.Replicas, Snapshots: earlier.Snapshots}
		} else {
			record.Replicas = w.Replicas
			record.Snapshots = record.Snapshots[:min(len(record.Snapshots), maxRecorded)]
		}
		encoded, err := json.Marshal(record)
		w.Object.SetAnnotations(labels.Merge(w.Object.GetAnnotations(), labels.Set{Key: string(encoded)}))
		if w.Kind == workload.DaemonSet {
			w.Template.Spec.NodeSelector = labels.Merge(w.Template.Spec.NodeSelector, labels.Set{Key: "true"})
		}
		setReplicas(w, 0)
		return err
	})
	if err != nil {
		return err
	}
	return await(ctx, c, ref, awaitedAtZero)
}

// fromZero leaves a size that somebody has set meanwhile.
func fromZero(ctx context.Context, c *kube.Cluster, ref workload.Ref) error {
	if ref.Kind == workload.Pod {
		return bringBack(ctx, c, ref)
	}
	return change(ctx, c, ref, func(w workload.Workload) error {
		record, err := recordOf(w)
		if record != nil && atZero(w) {
			setReplicas(w, record.Replicas)
		}
		delete(w.Object.GetAnnotations(), Key)
		delete(w.Template.Spec.NodeSelector, Key)
		return err
	})
}

// change writes what edit does to a workload, if anything, and starts over if another got there first.
func change(ctx context.Context, c client.Client, ref workload.Ref, edit func(workload.Workload) error) error {
	patient := retry.DefaultRetry
	patient.Steps = 20
	return retry.RetryOnConflict(patient, func() error {
		w, err := workload.Get(ctx, c, ref)
		if err != nil {
			return err
		}
		before := w.Object.DeepCopyObject().(client.Object)
		if err := edit(w); err != nil || equality.Semantic.DeepEqual(before, w.Object) {
			return err
		}
		return c.Patch(ctx, w.Object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}

func setReplicas(w workload.Workload, replicas int32) {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		o.Spec.Replicas = &replicas
	case *appsv1.StatefulSet:
		o.Spec.Replicas = &replicas
	}
}
