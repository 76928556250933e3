package metrics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// counters returns each series as its name and its labels' values, with its value.
func counters(t *testing.T, m *Metrics) map[string]float64 {
	t.Helper()
	families, err := m.registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = metric.GetCounter().GetValue()
		}
	}
	return values
}

func TestAFailureHasItsSeriesBeforeItHappens(t *testing.T) {
	m := New(store.Store(t.TempDir()), store.Quota{})
	m.Started(Workload{"shop", "deployment/web"}, reason.Restored, 0, 0)
	values := counters(t, m)
	for series, want := range map[string]float64{
		"rekindle_fallbacks_total RestoreFailed":                       0,
		"rekindle_captures_total CaptureFailed":                        0,
		"rekindle_pushes_total PushFailed":                             0,
		"rekindle_fetches_total RegistryUnavailable":                   0,
		"rekindle_workload_starts_total shop failed deployment/web":    0,
		"rekindle_workload_captures_total shop refused deployment/web": 0,
		"rekindle_workload_starts_total shop restored deployment/web":  1,
	} {
		if got, exists := values[series]; !exists || got != want {
			t.Errorf("%s is %v (%t), want %v", series, got, exists, want)
		}
	}
}

func TestOnlyTheLatestWorkloadsHaveSeries(t *testing.T) {
	m := New(store.Store(t.TempDir()), store.Quota{})
	for i := range 3 * maxWorkloads {
		m.Started(Workload{"shop", fmt.Sprint("job/\"\n\xff", i)}, reason.NoSnapshot, 0, 0)
		m.Started(Workload{"shop", "deployment/steady"}, reason.Restored, 0, 0)
	}
	values := counters(t, m)
	var starts int
	for series := range values {
		if strings.HasPrefix(series, "rekindle_workload_starts_total shop cold") {
			starts++
		}
	}
	steady := values["rekindle_workload_starts_total shop restored deployment/steady"]
	if starts != maxWorkloads || steady != 3*maxWorkloads {
		t.Errorf("%d workloads have series, and the steady one has counted %v", starts, steady)
	}
}
