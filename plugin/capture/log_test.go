package capture

import (
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

func TestLogFormat(t *testing.T) {
	for records, want := range map[string]snapshot.LogFormat{
		"":                                      "",
		"t stdout F \n":                         "",
		"t stdout F {}\nt stderr F {\"a\":1}\n": snapshot.JSONLog,
		"t stdout P {\"a\":\nt stderr F {}\nt stdout F 1}\n":         snapshot.JSONLog,
		"t stdout F {}\nt stdout F {\"still being writ":              snapshot.JSONLog,
		"t stderr F " + snapshot.OriginPrefix + "1\nt stdout F {}\n": snapshot.JSONLog,
		"t stdout F {}\nt stderr F listening\n":                      snapshot.TextLog,
		"t stdout F 8080\n":                                          snapshot.TextLog,
	} {
		if got := logFormat(strings.NewReader(records)); got != want {
			t.Errorf("%q is %q, want %q", records, got, want)
		}
	}
}
