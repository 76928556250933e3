package daemon

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"testing"

	"github.com/rekindle-dev/rekindle/nri"
)

// A connection that stayed open could be configured later, beside the next one.
func TestAConnectionThatIsGivenUpIsClosed(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "nri.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ctx, giveUp := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- connect(ctx, socket, &nri.Plugin{}) }()

	silentContainerd, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer silentContainerd.Close()
	giveUp()
	if err := <-ended; err == nil {
		t.Error("the plugin counts as registered")
	}
	if _, err := io.Copy(io.Discard, silentContainerd); err != nil {
		t.Errorf("the connection did not end cleanly: %v", err)
	}
}
