package share

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// The runtime of the first releases sends a bare line of JSON, and starts cold when the answer is none.
func TestRuntimeOfAnEarlierReleaseIsTurnedAway(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc((&Sharer{}).ServeFetch))
	defer server.Close()
	for _, id := range []string{"id", "with some spaces"} {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute)) // so that a hang fails the test
		if err := json.NewEncoder(conn).Encode(record.FetchRequest{ContainerID: id}); err != nil {
			t.Fatal(err)
		}
		if answer, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 400") {
			t.Errorf("the answer is %q, %v", answer, err)
		}
	}
}
