package reason

import (
	"errors"
	"fmt"
	"testing"
)

func TestOf(t *testing.T) {
	full := StoreFull.Because("%d%% is free", 3)
	for _, tc := range []struct {
		err  error
		want Outcome
	}{
		{errors.New("no luck"), Outcome{CaptureFailed, "no luck"}},
		{full, Outcome{StoreFull, "3% is free"}},
		{fmt.Errorf("commit: %w", full), Outcome{StoreFull, "commit: 3% is free"}},
		{errors.Join(full, BackOff.Because("later")), Outcome{StoreFull, "3% is free\nlater"}},
	} {
		if got := Of(tc.err, CaptureFailed); got != tc.want {
			t.Errorf("got %#v, want %#v", got, tc.want)
		}
	}
}
