// Package metrics counts a node's captures and restores for Prometheus.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// Metrics are those of one daemon.
type Metrics struct {
	registry            *prometheus.Registry
	captures, fallbacks ByReason
	restores            prometheus.Counter
	freeze, restore     prometheus.Histogram
	clones              *clones
	workloads           *workloads
	sleeps              *sleeps

	waits prometheus.Histogram

	// Pushes, Fetches and Deletions count tries.
	Pushes, Fetches, Deletions ByReason
	// Sent and Received count the bytes of chunks.
	Sent, Received prometheus.Counter
}

// ByReason is a counter with the label reason.
type ByReason struct{ counters *prometheus.CounterVec }

// Add counts outcomes of one reason.
func (c ByReason) Add(why reason.Reason, count int) {
	c.counters.WithLabelValues(string(why)).Add(float64(count))
}

// New returns metrics that start at zero.
func New(snapshots store.Store, quota store.Quota) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	gauge := func(name, help string, measure func([]store.Snapshot) int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			all, _ := snapshots.All() // what can be read is counted
			return float64(measure(all))
		})
	}
	gauge("rekindle_store_bytes", "Size of the node's snapshots.", store.Usage)
	count := func(all []store.Snapshot) int64 { return int64(len(all)) }
	gauge("rekindle_store_snapshots", "Number of the node's snapshots.", count)
	limit := prometheus.GaugeOpts{Name: "rekindle_store_quota_bytes", Help: "The most that the node's snapshots may take."}
	with.NewGauge(limit).Set(float64(quota.Bytes))
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	byReason := func(name, help string, reasons []reason.Reason) ByReason {
		c := ByReason{with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"reason"})}
		for _, why := range reasons {
			c.Add(why, 0) // a series must exist before its first rise for rate() to see that
		}
		return c
	}
	seconds := func(name, help string) prometheus.Histogram {
		buckets := prometheus.ExponentialBuckets(0.05, 2, 12)
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	m := &Metrics{
		registry:  registry,
		clones:    newClones(),
		sleeps:    newSleeps(with),
		workloads: newWorkloads(with, snapshots),
		captures:  byReason("rekindle_captures_total", "Captures that were due, by outcome.", reason.OfCaptures()),
		fallbacks: byReason("rekindle_fallbacks_total", "Containers that could have been restored and were not, by reason.",
			reason.OfColdStarts()),
		restores: counter("rekindle_restores_total", "Containers that were restored."),
		freeze:   seconds("rekindle_freeze_duration_seconds", "Time for which a capture froze its container."),
		restore:  seconds("rekindle_restore_duration_seconds", "Time that a restore took, postRestore included."),

		Pushes:  byReason("rekindle_pushes_total", "Tries to push a snapshot, by outcome.", reason.OfPushes()),
		Fetches: byReason("rekindle_fetches_total", "Downloads of a snapshot, by outcome.", reason.OfFetches()),
		Deletions: byReason("rekindle_registry_deletions_total", "Tries to delete a snapshot from the registry, by outcome.",
			reason.OfDeletions()),
		Sent:     counter("rekindle_pushed_bytes_total", "Bytes of chunks sent to the registry."),
		Received: counter("rekindle_fetched_bytes_total", "Bytes of chunks received from the registry."),
		waits:    seconds("rekindle_fetch_wait_seconds", "Time for which a start waited for the registry."),
	}
	registry.MustRegister(m.clones, m.workloads)
	return m
}

// Started counts a container's start.
func (m *Metrics) Started(workload Workload, outcome reason.Reason, restore, waited time.Duration) {
	if outcome == reason.NotRequested {
		return
	}
	m.workloads.started(workload, outcome)
	if waited > 0 {
		m.waits.Observe(waited.Seconds())
	}
	if outcome == reason.Restored {
		m.restores.Inc()
		m.restore.Observe(restore.Seconds())
	} else {
		m.fallbacks.Add(outcome, 1)
	}
}

// Considered counts a capture that was due, whatever became of it.
func (m *Metrics) Considered(workload Workload, outcome reason.Reason) {
	m.captures.Add(outcome, 1)
	m.workloads.considered(workload, outcome)
}

// Froze records the length of a freeze.
func (m *Metrics) Froze(freeze time.Duration) { m.freeze.Observe(freeze.Seconds()) }

// Serve serves /metrics until ctx ends.
func (m *Metrics) Serve(ctx context.Context, address string) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve metrics: %w", err)
	}
	return nil
}
