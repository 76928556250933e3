package metrics

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// longestScrape keeps the measurements within Prometheus' default timeout.
const longestScrape = 5 * time.Second

// Clone names a restored container as kubelet's own metrics do.
type Clone struct{ Namespace, Pod, Container string }

// Measure returns a clone's uncharged memory, in bytes.
type Measure func(context.Context) (int64, error)

// clones measures at each scrape, so that a node which nobody scrapes pays nothing.
type clones struct {
	uncharged *prometheus.Desc
	mu        sync.Mutex
	running   map[Clone]*Measure
}

func newClones() *clones {
	const help = "Memory that a clone maps from its snapshot and has not written, which kubelet does not count."
	return &clones{
		uncharged: prometheus.NewDesc("rekindle_clone_uncharged_bytes", help, []string{"namespace", "pod", "container"}, nil),
		running:   map[Clone]*Measure{},
	}
}

// WatchClone shows a clone's uncharged memory until ctx ends.
func (m *Metrics) WatchClone(ctx context.Context, clone Clone, measure Measure) {
	c := m.clones
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[clone] = &measure
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		// After a restart, the name may be the next container's already.
		if c.running[clone] == &measure {
			delete(c.running, clone)
		}
	})
}

func (c *clones) Describe(out chan<- *prometheus.Desc) { out <- c.uncharged }

func (c *clones) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	running := maps.Clone(c.running)
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), longestScrape)
	defer cancel()
	for clone, measure := range running {
		bytes, err := (*measure)(ctx)
		var metric prometheus.Metric
		if err == nil {
			labels := []string{clone.Namespace, clone.Pod, clone.Container}
			metric, err = prometheus.NewConstMetric(c.uncharged, prometheus.GaugeValue, float64(bytes), labels...)
		}
		if err != nil {
			slog.Warn("a clone's memory was not measured", "namespace", clone.Namespace, "pod", clone.Pod, "error", err)
			continue
		}
		out <- metric
	}
}
