package restore

import (
	"errors"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

func TestFallBackRecordsFacts(t *testing.T) {
	broken := errors.New("CRIU has failed")
	conflict := declined{reason.VolumeConflict.Because("the volume differs")}
	for name, tc := range map[string]struct {
		cause          error
		tried, insists bool
		miss           snapshot.Problem
		refused        bool
	}{
		"no snapshot":             {cause: snapshot.Absent.Because("none yet"), insists: true, miss: snapshot.Absent},
		"expired":                 {cause: snapshot.Expired.Because("too old"), miss: snapshot.Expired},
		"failed":                  {cause: failure{error: broken}, tried: true, miss: snapshot.Failed},
		"failed, with Fail":       {cause: failure{error: broken}, tried: true, insists: true, miss: snapshot.Failed, refused: true},
		"failed, and not undone":  {cause: failure{error: broken, dirty: true}, tried: true, miss: snapshot.Failed, refused: true},
		"declined by a container": {cause: failure{error: conflict}, tried: true},
	} {
		c := container{dir: record.Dir(t.TempDir())}
		if tc.tried {
			c.result.Snapshot = "s1"
		}
		if tc.insists {
			c.plan.Settings.OnRestoreFailure = settings.Fail
		}
		refusal := fallBack(c, tc.cause)
		got, err := c.dir.Result()
		if err != nil || got.Restored || got.Miss != tc.miss || got.Refused != tc.refused || (refusal != nil) != tc.refused {
			t.Errorf("%s: fallBack returned %v, and recorded %+v, %v", name, refusal, got, err)
		}
	}
}
