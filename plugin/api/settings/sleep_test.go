package settings

import (
	"fmt"
	"strings"
	"testing"
)

func TestSleepAsPeopleWriteIt(t *testing.T) {
	for _, tc := range []struct{ after, ignore, want string }{
		{"5m", "", "{5m0s {[] []}}"},
		{" 1D12H\n", "9090", "{36h0m0s {[] [9090]}}"},
		{"Never", "Metrics, 10.1.2.3/16", "{0s {[10.1.0.0/16] [metrics]}}"},
		{"1s", `["::ffff:10.0.0.7", 'fd00::1']`, "{1s {[10.0.0.7/32 fd00::1/128] []}}"},
		{"1s", "- 80\r\n- http\r\n", "{1s {[] [80 http]}}"},
		{"300", "", `"300" is not a duration`},
		{"0", "", "too short"},
		{"-5m", "", "is not a duration"},
		{"5m", "10.0.0.7:9090", `"10.0.0.7:9090" is not an address`},
		{"5m", "prometheus.monitoring.svc", "is not an address"},
		{"5m", "65536", "is not an address"},
		{"5m", "10.0.0.300", "is not an address"},
		{"5m", strings.Repeat("1 ", 65), "at most 64"},
	} {
		sleep, err := SleepOf(map[string]string{AnnotationSleepAfter: tc.after, AnnotationSleepIgnore: tc.ignore})
		got := fmt.Sprint(sleep)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%q and %q: got %s, want %s", tc.after, tc.ignore, got, tc.want)
		}
	}
}

func TestSleepChangesTheModeOnlyOfAPodThatAsksForNothingElse(t *testing.T) {
	for other, want := range map[[2]string]Mode{
		{AnnotationSleepIgnore, "9090"}:         ModeManual,
		{AnnotationContainers, "[{name: web}]"}: ModeAuto,
		{AnnotationSnapshot, "auto"}:            ModeAuto,
	} {
		pod, err := Parse(map[string]string{AnnotationSleepAfter: "5m", other[0]: other[1]})
		if err != nil || pod.Mode != want {
			t.Errorf("with %q: got %q, %v, want %q", other, pod.Mode, err, want)
		}
	}
}
