package match

import (
	"slices"
	"testing"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

func TestWhatTrafficCanBeVouchedFor(t *testing.T) {
	some := []string{"192.0.2.1"}
	for name, tc := range map[string]struct {
		traffic  Traffic
		ownProbe bool
		want     reason.Reason
		lifted   bool
	}{
		"a peer":                      {Traffic{Peers: some}, false, reason.OpenedConnections, true},
		"no watch":                    {Traffic{Unknown: "no nftables"}, false, reason.OpenedConnections, true},
		"an early client":             {Traffic{Clients: some}, false, reason.InService, true},
		"a client that is still here": {Traffic{Connected: some}, false, reason.InService, false},
		"Ready unseen":                {Traffic{WasReady: true}, false, reason.InService, false},
		"Ready unseen, and not warm":  {Traffic{WasReady: true}, true, reason.InService, true},
	} {
		c := server()
		c.Standing = &Standing{Traffic: tc.traffic}
		if tc.ownProbe {
			c.Settings.Probe = &hooks.Probe{}
		}
		if got := reasons(Judge(c, Record(c))); !slices.Equal(got, []reason.Reason{tc.want}) {
			t.Errorf("%s: got %q, want %s", name, got, tc.want)
		}
		c.Settings.Allow = []settings.Allowance{settings.Connections}
		if got := reasons(Judge(c, Record(c))); (len(got) == 0) != tc.lifted {
			t.Errorf("%s: with Connections allowed, got %q", name, got)
		}
	}
}
