package explain

import (
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/workload"
)

func TestProbesThatWasteTheGain(t *testing.T) {
	const delay = "5 s for its readiness probe; remove readinessProbe.initialDelaySeconds, " +
		"if the probe fails until the application is warm"
	const asMuch = ", which leaves a cold start as much time"
	for probes, want := range map[string][]string{
		"readinessProbe: {periodSeconds: 60}":                                        nil,
		"readinessProbe: {initialDelaySeconds: 1, successThreshold: 1}":              nil,
		"livenessProbe: {initialDelaySeconds: 60}":                                   nil,
		"startupProbe: {periodSeconds: 2}, readinessProbe: {initialDelaySeconds: 5}": {delay},
		"readinessProbe: {initialDelaySeconds: 5, successThreshold: 3}": {
			delay, "up to 20 s for its readiness probe to pass 3 times; remove readinessProbe.successThreshold",
		},
		"startupProbe: {}": {
			"up to 10 s for its startup probe; set startupProbe.periodSeconds: 1, and set startupProbe.failureThreshold: 30" + asMuch,
		},
		"startupProbe: {initialDelaySeconds: 20, periodSeconds: 1, failureThreshold: 60}": {
			"up to 21 s for its startup probe; remove startupProbe.initialDelaySeconds, " +
				"and set startupProbe.failureThreshold: 80" + asMuch,
		},
		"startupProbe: {initialDelaySeconds: 1, periodSeconds: 5, failureThreshold: 2147483647}": {
			"up to 6 s for its startup probe; remove startupProbe.initialDelaySeconds, and set startupProbe.periodSeconds: 1, " +
				"and set startupProbe.failureThreshold: 2147483647" + asMuch,
		},
	} {
		objects, err := ReadManifest(strings.NewReader(strings.Replace(pod, "readinessProbe: {tcpSocket: {port: 80}}", probes, 1)))
		if err != nil {
			t.Fatal(err)
		}
		w, _ := workload.Of(objects[0])
		notes := new(Facts).Explain(t.Context(), workload.WithPods{Workload: w}).Notes
		if !slices.EqualFunc(notes, want, func(note, end string) bool { return note == `container "main": a clone waits `+end }) {
			t.Errorf("%s: the notes are %q, want %q", probes, notes, want)
		}
	}
}
