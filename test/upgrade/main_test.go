package upgrade_test

import (
	"flag"
	"os"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
)

var releaseDir = flag.String("release", "", "a `folder` with the last release's programs, which make test-upgrade builds")

func TestMain(m *testing.M) {
	os.Exit(testenv.Main(m, testenv.ClusterLane))
}
