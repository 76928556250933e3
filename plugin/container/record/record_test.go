package record

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRecordsHaveAVersion(t *testing.T) {
	dir := Dir(t.TempDir())
	if err := dir.WritePlan(Plan{}); err != nil {
		t.Fatal(err)
	}
	if p, err := dir.Plan(); err != nil || p.Version != currentVersion {
		t.Errorf("read version %d, %v", p.Version, err)
	}
	for text, problem := range map[string]string{`{"container":"main"}`: "", `{"version":2}`: "upgrade Rekindle"} {
		if err := os.WriteFile(dir.file("plan.json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := dir.Plan()
		if (err == nil) != (problem == "") || err != nil && !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: got %v, want %q", text, err, problem)
		}
	}
}

func TestAwaitPlan(t *testing.T) {
	for name, c := range map[string]struct {
		finalIn, replacedIn time.Duration
		want                string
	}{
		"the daemon completes it":     {time.Second, 101 * time.Millisecond, "final"},
		"the daemon has died":         {time.Second, time.Minute, "first"},
		"the clock has been set back": {time.Hour, time.Minute, "first"},
	} {
		synctest.Test(t, func(t *testing.T) {
			dir := Dir(t.TempDir())
			if err := dir.WritePlan(Plan{Hint: "first", FinalBy: time.Now().Add(c.finalIn)}); err != nil {
				t.Fatal(err)
			}
			daemon := time.AfterFunc(c.replacedIn, func() { _ = dir.WritePlan(Plan{Hint: "final"}) })
			defer daemon.Stop()
			if p, err := dir.AwaitPlan(); err != nil || p.Hint != c.want {
				t.Errorf("%s: got the %s plan, %v", name, p.Hint, err)
			}
		})
	}
}

func TestACloneFromBeforeVersionsIsStillOne(t *testing.T) {
	dir := Dir(t.TempDir())
	if err := os.WriteFile(dir.file("result.json"), []byte(`{"outcome":{"reason":"Restored"}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if result, err := dir.Result(); err != nil || !result.Restored {
		t.Errorf("got %+v, %v", result, err)
	}
}
