package vm_test

import (
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

func TestFailedRestoreStartsCold(t *testing.T) {
	s := newSpace(t)
	hook := "{httpPost: {path: /hook, port: http}, timeoutSeconds: 10}"
	tmpl := template(kube.WarmProbe, "lifecycle: {postRestore: "+hook+"}")
	kube.SetUp(tmpl, "on_hook = lambda event: os._exit(1)")
	token := s.Run(tmpl).Captured().Token()
	expectCold := func(fragment string) {
		t.Helper()
		p := s.Run(tmpl).Expect(kube.Restored, "False", "RestoreFailed", fragment).Ready()
		if p.Token() == token {
			t.Error("the pod descends from the source")
		}
		expectOwnCgroup(t, p)
		p.AwaitRestart(0)
		assert.Equal(t, "log", s.Kubectl("logs", p.Name), "")
	}
	expectCold("exited")

	// CRIU fails at its last step, by when runc has had systemd make the container's scope.
	inGuest(t, "mkdir -p /etc/criu; echo lsm-profile apparmor:missing > /etc/criu/default.conf")
	defer inGuest(t, "rm /etc/criu/default.conf")
	expectCold("restore.log")
}
