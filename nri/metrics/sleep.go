package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// sleeps counts the time of those that are under way too, so that a rate is right while they last.
type sleeps struct {
	pods, freed prometheus.Gauge
	written     prometheus.Counter
	wakes       prometheus.Histogram

	mu     sync.Mutex
	asleep int
	// total is as of counted.
	total   time.Duration
	counted time.Time
}

func newSleeps(with promauto.Factory) *sleeps {
	s := &sleeps{
		pods: with.NewGauge(prometheus.GaugeOpts{Name: "rekindle_asleep_pods", Help: "Pods that are asleep."}),
		freed: with.NewGauge(prometheus.GaugeOpts{
			Name: "rekindle_asleep_freed_bytes", Help: "Memory that the pods which are asleep have given back.",
		}),
		written: with.NewCounter(prometheus.CounterOpts{
			Name: "rekindle_sleep_written_bytes_total", Help: "Memory that was written to the disk as pods fell asleep.",
		}),
		wakes: with.NewHistogram(prometheus.HistogramOpts{
			Name: "rekindle_wake_duration_seconds", Help: "Time from the cause of a wake until the pod runs.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 14),
		}),
		counted: time.Now(),
	}
	with.NewCounterFunc(prometheus.CounterOpts{Name: "rekindle_asleep_seconds_total", Help: "Time that pods have slept."},
		func() float64 { return s.add(0).Seconds() })
	return s
}

// add changes the number of pods that are asleep, and returns the time so far.
func (s *sleeps) add(pods int) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.total += now.Sub(s.counted) * time.Duration(s.asleep)
	s.counted = now
	s.asleep += pods
	s.pods.Set(float64(s.asleep))
	return s.total
}

// Asleep counts a pod as asleep until awake is called. That takes the wake's latency, or zero if the pod has not woken.
func (m *Metrics) Asleep(freed, written int64) (awake func(latency time.Duration)) {
	s := m.sleeps
	s.add(1)
	s.freed.Add(float64(freed))
	s.written.Add(float64(written))
	return func(latency time.Duration) {
		s.add(-1)
		s.freed.Sub(float64(freed))
		if latency > 0 {
			s.wakes.Observe(latency.Seconds())
		}
	}
}
