package node_test

import (
	"os"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
)

func TestMain(m *testing.M) {
	images := append(testenv.RuntimeImages(), testenv.ScratchImage, testenv.JavaImage, testenv.NodeImage, testenv.ServersImage)
	os.Exit(testenv.Main(m, testenv.NodeLane, images...))
}
