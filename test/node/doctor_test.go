package node_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// expectDiagnosis wants one check to fail, with a fix, or none.
func expectDiagnosis(t *testing.T, failing, says string, flags ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "rekindle", append([]string{"doctor", "-o", "json"}, flags...)...).Output()
	var report struct {
		OK     bool
		Checks []struct{ Name, Status, Message, Fix string }
	}
	assert.Must(t, json.Unmarshal(output, &report))
	assert.Equal(t, "ok", report.OK, failing == "")
	assert.Equal(t, "success", err == nil, failing == "")
	contains(t, string(output), says)
	for _, c := range report.Checks {
		if failed := c.Status == "Fail"; failed != (c.Name == failing) || failed && c.Fix == "" {
			t.Errorf("the check is %+v", c)
		}
	}
}

func TestDoctor(t *testing.T) {
	expectDiagnosis(t, "", "and restored in", "--self-test")
	if left, _ := filepath.Glob("/var/lib/rekindle/self-test*"); len(left) > 0 {
		t.Errorf("the self-test has left %q", left)
	}
	for _, c := range []struct{ check, says, script string }{
		{"criu", "needs 4.2 or later", "echo Version: 3.17"},
		{"kernel", "no such feature", "echo Version: 4.2; [ $1 != check ] || { echo no such feature; exit 1; }"},
		{"self-test", "capture a container", "echo Version: 4.2"},
	} {
		repair, err := observe.BreakCRIU(t.TempDir(), c.script)
		assert.Must(t, err)
		expectDiagnosis(t, c.check, c.says, "--self-test")
		repair()
	}
	assert.Must(t, os.Chmod("/var/lib/rekindle", 0o777))
	expectDiagnosis(t, "store", "chmod 700")
	assert.Must(t, os.Chmod("/var/lib/rekindle", 0o700))

	stopService(t, testenv.Rekindled)
	expectDiagnosis(t, "nri", "rekindled does not run")
	stopService(t, testenv.Containerd)
	expectDiagnosis(t, "containerd", "does not answer")
}
