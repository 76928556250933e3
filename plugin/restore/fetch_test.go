package restore

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

func TestDaemonOfAnotherReleaseMeansAColdStart(t *testing.T) {
	for release, serve := range map[string]func(net.Listener){
		"earlier, which reads bare JSON": func(listener net.Listener) {
			if conn, err := listener.Accept(); err == nil {
				_ = json.NewDecoder(conn).Decode(&record.FetchRequest{})
				conn.Close()
			}
		},
		"later, which has another path": func(listener net.Listener) { _ = http.Serve(listener, http.NotFoundHandler()) },
	} {
		var c container
		c.state = record.Root(t.TempDir())
		c.began = time.Now()
		c.plan.Settings = settings.Defaults("main")
		listener, err := net.Listen("unix", c.state.FetchSocket())
		if err != nil {
			t.Fatal(err)
		}
		go serve(listener)
		if err := awaitFetch(c); !errors.Is(err, errDaemonAway) {
			t.Errorf("%s: got %v", release, err)
		}
		listener.Close()
	}
}
