package keep_test

import (
	"os"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
)

func TestMain(m *testing.M) {
	os.Exit(testenv.Main(m, testenv.SharingLane, testenv.ProgramsImage, testenv.JupyterImage))
}
