package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAwait(t *testing.T) {
	type answer struct {
		awaited string
		err     error
	}
	away := answer{err: apierrors.NewServiceUnavailable("it restarts")}
	for name, tc := range map[string]struct {
		// The last answer repeats.
		answers       []answer
		progress, err string
	}{
		"each state is shown once": {[]answer{{"a", nil}, {"a", nil}, {"b", nil}, {}}, "web: a\nweb: b\n", "<nil>"},
		"an outage is sat out":     {[]answer{{"a", nil}, away, {}}, "web: a\nweb: waiting for the API server\n", "<nil>"},
		"another error ends it":    {[]answer{{"a", errors.New("forbidden")}}, "", "forbidden"},
		"time runs out":            {[]answer{{"a", nil}}, "web: a\n", "too late; the last state was: a"},
		"the server never answers": {[]answer{away}, "", "too late; the last state was: waiting for the API server"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errors.New("too late"))
			defer cancel()
			var progress strings.Builder
			c := &Cluster{progress: &progress}
			calls := 0
			err := c.Await(ctx, "web", func() (string, error) {
				a := tc.answers[min(calls, len(tc.answers)-1)]
				calls++
				return a.awaited, a.err
			})
			if progress.String() != tc.progress || fmt.Sprint(err) != tc.err {
				t.Errorf("%s: it showed %q, and returned %v", name, &progress, err)
			}
		})
	}
}
