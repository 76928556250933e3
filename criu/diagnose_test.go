package criu

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestDiagnose(t *testing.T) {
	const (
		noise  = "(00.000012) Error (criu/util.c:1533): Can't setup RLIMIT_NOFILE for self: Operation not permitted\n"
		failed = "(00.200000) Error (criu/cr-dump.c:2111): Dumping FAILED.\n"
	)
	for _, tc := range []struct{ name, log, want string }{
		{"success", noise + "(00.1) Warn  (criu/kerndat.c:1): no io_uring\n(00.2) Dumping finished successfully\n", ""},
		{"first error", noise + "(00.1) Error (criu/mount.c:7): mnt: Can't stat (x): y\n" + failed, "CRIU: mnt: Can't stat (x): y"},
		{"restorer", "pie: 1: Error (criu/pie/restorer.c:9): Unable to map", "CRIU: Unable to map"},
		{"long error", "Error (a.c:1): " + strings.Repeat("x", 999), "CRIU: " + strings.Repeat("x", maxQuotedLine)},
		{"symptom", "(00.1) Error (criu/sk-inet.c:134): inet: Unsupported proto 262 for socket 1f\n" + failed,
			"the process has a Multipath TCP socket, which CRIU cannot save; turn MPTCP off"},
		{"symptom after another error", failed + "(00.3) Error (criu/bfd.c:2): write: No space left on device\n",
			"the node's disk is full; free some space"},
	} {
		if got := Diagnose(putFile(t, t.TempDir(), DumpLog, tc.log)).Message; got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
	if got := Diagnose(filepath.Join(t.TempDir(), DumpLog)).Message; got != "" {
		t.Errorf("no log: got %q", got)
	}
}

func TestDiagnosisSaysWhereAFailureLies(t *testing.T) {
	for logged, want := range map[string]Cause{
		"inet: Can't bind inet socket (id 9): Address already in use": Surroundings,
		"inet: Unsupported proto 262 for socket 1f":                   HeldByProcess,
		"the process is unknown to this release":                      UnknownCause,
	} {
		if got := Diagnose(putFile(t, t.TempDir(), RestoreLog, "Error (a.c:1): "+logged)).Cause; got != want {
			t.Errorf("%s: got cause %d, want %d", logged, got, want)
		}
	}
}
