package metrics

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/utils/lru"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// maxWorkloads is above the pods that kubelet runs by default. A workload has 10 series.
const maxWorkloads = 128

// Workload is what pods are counted by. Name is such as deployment/web, or "" for the pods that stand alone.
type Workload struct{ Namespace, Name string }

// labels are namespace and workload. Prometheus takes an empty value for a missing label, and no value that is not UTF-8.
func (w Workload) labels(more ...string) []string {
	name := cmp.Or(w.Name, "bare-pods")
	return append([]string{strings.ToValidUTF8(w.Namespace, "?"), strings.ToValidUTF8(name, "?")}, more...)
}

// The values of the label result.
const (
	restored = "restored"
	cold     = "cold"
	failed   = "failed"
	captured = "captured"
	refused  = "refused"
)

// workloads keeps the series of those that have had a container lately.
type workloads struct {
	starts, captures *prometheus.CounterVec
	ready            *prometheus.SummaryVec
	stored           *prometheus.Desc
	snapshots        store.Store

	mu     sync.Mutex
	recent *lru.Cache
}

func newWorkloads(with promauto.Factory, snapshots store.Store) *workloads {
	labels := []string{"namespace", "workload", "result"}
	w := &workloads{
		snapshots: snapshots,
		starts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "rekindle_workload_starts_total", Help: "A workload's containers that could have been restored, by result.",
		}, labels),
		captures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "rekindle_workload_captures_total", Help: "A workload's captures that were needed, by result.",
		}, labels),
		ready: with.NewSummaryVec(prometheus.SummaryOpts{
			Name: "rekindle_workload_ready_seconds", Help: "Time from a pod's creation to Ready, by how its container started.",
		}, labels),
		stored: prometheus.NewDesc("rekindle_workload_snapshot_bytes", "Size of a workload's snapshots on the node.",
			labels[:2], nil),
	}
	w.recent = lru.NewWithEvictionFunc(maxWorkloads, func(key lru.Key, _ any) {
		values := key.(Workload).labels()
		own := prometheus.Labels{"namespace": values[0], "workload": values[1]}
		w.starts.DeletePartialMatch(own)
		w.captures.DeletePartialMatch(own)
		w.ready.DeletePartialMatch(own)
	})
	return w
}

// count makes all of a workload's series, so that each is there before it rises, and then changes some.
func (w *workloads) count(workload Workload, change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.recent.Add(workload, nil)
	for _, result := range []string{restored, cold, failed} {
		w.starts.WithLabelValues(workload.labels(result)...)
	}
	for _, result := range []string{captured, refused} {
		w.captures.WithLabelValues(workload.labels(result)...)
	}
	for _, result := range []string{restored, cold} {
		w.ready.WithLabelValues(workload.labels(result)...)
	}
	change()
}

func (w *workloads) started(workload Workload, outcome reason.Reason) {
	result := cold
	if outcome == reason.Restored {
		result = restored
	} else if slices.Contains(reason.FailedRestores(), outcome) {
		result = failed
	}
	w.count(workload, func() { w.starts.WithLabelValues(workload.labels(result)...).Inc() })
}

func (w *workloads) considered(workload Workload, outcome reason.Reason) {
	result := refused
	switch outcome {
	case reason.Skipped, reason.Disabled, reason.Terminating:
		return
	case reason.Captured:
		result = captured
	}
	w.count(workload, func() { w.captures.WithLabelValues(workload.labels(result)...).Inc() })
}

// Ready records the time from a pod's creation to Ready.
func (m *Metrics) Ready(workload Workload, isClone bool, took time.Duration) {
	result := cold
	if isClone {
		result = restored
	}
	w := m.workloads
	w.count(workload, func() { w.ready.WithLabelValues(workload.labels(result)...).Observe(took.Seconds()) })
}

func (w *workloads) Describe(out chan<- *prometheus.Desc) { out <- w.stored }

// Collect shows the workloads with the largest snapshots.
func (w *workloads) Collect(out chan<- prometheus.Metric) {
	all, _ := w.snapshots.All() // what can be read is counted
	sizes := map[[2]string]int64{}
	var owners [][2]string
	for _, s := range all {
		owner := [2]string(Workload{s.Namespace, s.Workload}.labels())
		if _, known := sizes[owner]; !known {
			owners = append(owners, owner)
		}
		sizes[owner] += s.DiskUsage()
	}
	slices.SortStableFunc(owners, func(a, b [2]string) int { return cmp.Compare(sizes[b], sizes[a]) })
	for _, owner := range owners[:min(len(owners), maxWorkloads)] {
		out <- prometheus.MustNewConstMetric(w.stored, prometheus.GaugeValue, float64(sizes[owner]), owner[:]...)
	}
}
