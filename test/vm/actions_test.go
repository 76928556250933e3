package vm_test

import (
	"testing"
)

func TestPostRestoreReachesARestrictedProcess(t *testing.T) {
	for _, c := range []struct{ name, action, told string }{
		{"file", "file: {path: /snapshot-control/resume}", "file"},
		{"http", "httpPost: {path: /hook, port: http}", "restored"},
		{"signal", "signal: {name: SIGUSR1}", "signal"},
		{
			"exec",
			`exec: {command: [sh, -c, "test $(id -u) = 1000 && grep -q '^Seccomp:.2' /proc/self/status && kill -USR1 1"]}`,
			"signal",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSpace(t)
			tmpl := template("checkpointReadinessProbe: {file: {path: /snapshot-control/warm}}",
				"lifecycle: {postRestore: {timeoutSeconds: 30, "+c.action+"}}")
			tmpl.Spec.Containers[0].Command = []string{"listener"}
			s.Run(tmpl).Captured()
			awaitLog(s.Run(tmpl).Restored(), "told: "+c.told)
		})
	}
}
