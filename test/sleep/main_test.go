package sleep_test

import (
	"os"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
)

// inGuest has the pods run in the VM lane's virtual machine, which has cgroup v2. The lane is chosen before flags are read.
var inGuest = os.Getenv("REKINDLE_LANE") == string(testenv.VMLane)

func TestMain(m *testing.M) {
	lane := testenv.ClusterLane
	if inGuest {
		lane = testenv.VMLane
	}
	os.Exit(testenv.Main(m, lane, testenv.ServersImage, testenv.JavaImage, testenv.ProgramsImage))
}
