package criu

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestDiagnose(t *testing.T) {
	const (
		noise  = "(00.000012) Error (criu/util.c:1533): Can't setup RLIMIT_NOFILE for self: Operation not permitted\n"
		failed = "(00.200000) Error (criu/cr-dump.c:2111): Dumping FAILED.\n"
	)
	log := filepath.Join(t.TempDir(), DumpLog)
	if err := Diagnose(log); err != nil {
		t.Errorf("no log: got %v", err)
	}
	for _, tc := range []struct {
		name, log string
		want      error
	}{
		{"success", noise + "(00.1) Warn  (criu/kerndat.c:1): no io_uring\n(00.2) Dumping finished successfully\n", nil},
		{"first error", noise + "(00.1) Error (criu/mount.c:7): mnt: Can't stat (x): y\n" + failed,
			errors.New("CRIU: mnt: Can't stat (x): y")},
		{"restorer", "pie: 1: Error (criu/pie/restorer.c:9): Unable to map", errors.New("CRIU: Unable to map")},
		{"long error", "Error (a.c:1): " + strings.Repeat("x", 999), fmt.Errorf("CRIU: %s", strings.Repeat("x", 300))},
		{"the process's own", "(00.1) Error (criu/sk-inet.c:134): inet: Unsupported proto 262 for socket 1f\n" + failed,
			Refusal("the process has a Multipath TCP socket, which CRIU cannot save; turn MPTCP off")},
		{"the pod's", "Error (a.c:1): inet: Can't bind inet socket (id 9): Address already in use",
			EnvironmentError("a port that the process listened on is taken; free it")},
		{"symptom after another error", failed + "(00.3) Error (criu/bfd.c:2): write: No space left on device\n",
			EnvironmentError("the node's disk is full; free some space")},
	} {
		if err := os.WriteFile(log, []byte(tc.log), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := Diagnose(log); !reflect.DeepEqual(got, tc.want) {
			t.Errorf("%s: got %#v, want %#v", tc.name, got, tc.want)
		}
	}
}
