package cluster_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// Each answers with a value that it drew at its start, which only its clones share.
const (
	nodeServer = `const drawn = crypto.randomUUID();
require('http').createServer((_, response) => response.end(drawn)).listen(8080)`
	javaServer = `cat > /tmp/Server.java <<END
public class Server {
  public static void main(String[] args) throws Exception {
    var drawn = java.util.UUID.randomUUID().toString().getBytes();
    var server = com.sun.net.httpserver.HttpServer.create(new java.net.InetSocketAddress(8080), 0);
    server.createContext("/", e -> { e.sendResponseHeaders(200, drawn.length); e.getResponseBody().write(drawn); e.close(); });
    server.start();
  }
}
END
exec java /tmp/Server.java`
	// Workers of another user would need CAP_SYS_RESOURCE, which a test host may lack.
	nginxServer = `cd /tmp; cat /proc/sys/kernel/random/uuid > index.html
echo 'user root; daemon off; pid /tmp/nginx.pid; error_log stderr;
events {} http { server { listen 8080; root /tmp; } }' > nginx.conf
exec nginx -c /tmp/nginx.conf`
	gunicornServer = `cd /tmp; cat > app.py <<END
import uuid
drawn = uuid.uuid4().hex.encode()
def app(environ, respond):
    respond('200 OK', [])
    return [drawn]
END
exec gunicorn --preload --workers 2 --bind :8080 app:app`
)

func TestServersStartWarmWithOneAnnotationAndAProbe(t *testing.T) {
	t.Parallel()
	for _, server := range []struct {
		name    string
		image   testenv.Image
		command []string
	}{
		{"Python", testenv.ServersImage, []string{"sh", "-ec", gunicornServer}},
		{"Node", testenv.NodeImage, []string{"node", "-e", nodeServer}},
		{"JVM", testenv.JavaImage, []string{"sh", "-ec", javaServer}},
		{"Go", testenv.WorkloadsImage, []string{"listener"}},
		{"nginx", testenv.ServersImage, []string{"sh", "-ec", nginxServer}},
	} {
		t.Run(server.name, func(t *testing.T) {
			assert.Must(t, testenv.NeedImage(t.Context(), server.image))
			tr := newTrial(t, true)
			tr.main.Image = string(server.image)
			tr.main.Command = server.command
			tr.main.ReadinessProbe.TimeoutSeconds = 5
			tr.Deploy(tr.template)
			source := tr.captured(tr.NewPods(1)[0])
			tr.Kubectl("scale", "deployment/web", "--replicas=2")
			clone := tr.restored(tr.NewPods(1, source)[0])
			assert.Equal(t, "what was drawn at the start", homePage(t, clone), homePage(t, source))
		})
	}
}

func homePage(t *testing.T, p *kube.Pod) string {
	t.Helper()
	response, err := http.Get("http://" + string(p.Server(8080)))
	assert.Must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK || len(page) == 0 {
		t.Fatalf("%s answers %s %q, %v", p.Name, response.Status, page, err)
	}
	return string(page)
}
