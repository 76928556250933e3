package node_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// An asker makes one request over a new connection.
type asker func(ctx context.Context, server observe.Server) (string, error)

func httpGet(path string) asker {
	return func(ctx context.Context, server observe.Server) (string, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+string(server)+path, nil)
		if err != nil {
			return "", err
		}
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			err = errors.New(response.Status)
		}
		return strings.TrimSpace(string(body)), err
	}
}

// redis sends inline commands, and returns the last line of the answers.
func redis(commands ...string) asker {
	return func(ctx context.Context, server observe.Server) (last string, err error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", string(server))
		if err != nil {
			return "", err
		}
		defer conn.Close()
		fmt.Fprint(conn, strings.Join(commands, "\r\n")+"\r\nQUIT\r\n")
		var previous string
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			last = previous
			previous = lines.Text()
			if strings.HasPrefix(previous, "-") {
				return "", errors.New(previous)
			}
		}
		if previous != "+OK" {
			return "", io.ErrUnexpectedEOF
		}
		return last, nil
	}
}

// underLoad asks 100 times a second until stop is called, and fails the test for any wrong answer.
func underLoad(t *testing.T, server observe.Server, ask asker, want string) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), observe.Patience)
	var requests sync.WaitGroup
	requests.Go(func() {
		ticks := time.NewTicker(10 * time.Millisecond)
		defer ticks.Stop()
		for ; ctx.Err() == nil; <-ticks.C {
			requests.Go(func() {
				ctx, cancel := context.WithTimeout(context.Background(), observe.Patience)
				defer cancel()
				if got, err := ask(ctx, server); err != nil || got != want {
					t.Errorf("a request during the capture got %q, %v", got, err)
				}
			})
		}
	})
	return func() { cancel(); requests.Wait() }
}

const (
	wsgiApp = `
import hashlib, os, secrets
token = secrets.token_hex(8)
def app(environ, respond):
    respond('200 OK', [])
    return [(token if environ['PATH_INFO'] == '/' else hashlib.sha256(b'x' * 10**7).hexdigest()[:8]).encode()]`
	nginxConfig = `
user root; daemon off; worker_processes 2; pid /tmp/nginx.pid; error_log stderr;
events {}
http {
  access_log /dev/stdout;
  server { listen 8080 reuseport; listen [::]:8080; root /tmp/site; location /proxy { proxy_pass http://127.0.0.1:8080/work; } }
}`
	nodeApp = `
const token = require('crypto').randomUUID();
require('fs').watch('/etc', () => {});
require('http').createServer((request, response) => request.url == '/' ? response.end(token) :
  require('child_process').exec('echo forked', (_, out) =>
    require('fs').promises.stat('/').then(() => response.end(out)))).listen(8080);`
	tomcat = `cd /tomcat
echo '<%! String token = java.util.UUID.randomUUID().toString(); %><%= token %>' > webapps/ROOT/index.jsp
echo '<% System.gc(); %><%= 6 * 7 %>' > webapps/ROOT/compiled-later.jsp
CATALINA_BASE=/tomcat exec /usr/share/tomcat10/bin/catalina.sh run`
)

// Each server is as Debian ships it. The probe's file stands in for a readiness probe, so that the
// load can begin first.
func TestRealServers(t *testing.T) {
	t.Parallel()
	for _, s := range []struct {
		name   string
		image  testenv.Image
		script string
		// state is the same only in the source and its clones, and work gives result in a clone.
		state, work asker
		result      string
	}{
		{
			"gunicorn",
			testenv.ServersImage,
			"cd /tmp; echo \"" + wsgiApp + "\" > wsgi.py; exec gunicorn --preload --workers 3 --bind :8080 wsgi:app",
			httpGet("/"),
			httpGet("/work"),
			"0c9a42b3",
		},
		{
			"nginx",
			testenv.ServersImage,
			"mkdir /tmp/site; head -c9 /dev/urandom | base64 > /tmp/site/index.html; echo proxied > /tmp/site/work; " +
				"echo '" + nginxConfig + "' > /tmp/nginx.conf; exec nginx -c /tmp/nginx.conf",
			httpGet("/"),
			httpGet("/proxy"),
			"proxied",
		},
		{"Redis", testenv.ServersImage, "cd /tmp; exec redis-server --port 8080 --protected-mode no --appendonly yes",
			redis(`EVAL "redis.call('SETNX', 'token', redis.call('TIME')[2])" 0`, "GET token"),
			redis("BGSAVE", "INCRBY counter 42"), ":42"},
		{"Tomcat", testenv.ServersImage, tomcat, httpGet("/"), httpGet("/compiled-later.jsp"), "42"},
		{"Node", testenv.NodeImage, "exec node -e \"" + nodeApp + "\"", httpGet("/"), httpGet("/work"), "forked"},
		{"Go", testenv.WorkloadsImage, "exec listener", httpGet("/"), httpGet("/collect"), "collected"},
		{
			"scikit-learn behind a shell",
			testenv.WorkloadsImage,
			"python3 /app/model.py 16 2 | cat",
			httpGet("/"),
			httpGet("/fit"),
			"true",
		},
	} {
		t.Run(s.name, func(t *testing.T) {
			assert.Must(t, testenv.NeedImage(t.Context(), s.image))
			w := newWorkload(t, "checkpointReadinessProbe: {file: {path: /tmp/loaded}}")
			w.container.Image = &runtimeapi.ImageSpec{Image: string(s.image)}
			w.container.Command = []string{"sh", "-ec", s.script}
			source := w.start()
			var state string
			eventually(t, "the server", func() (err error) {
				state, err = s.state(t.Context(), source.server)
				if !source.running() {
					log, _ := source.Log()
					t.Fatalf("the server ended: %s", log)
				}
				return err
			})
			stop := underLoad(t, source.server, s.state, state)
			defer stop()
			pid, err := source.PID(t.Context())
			assert.Must(t, err)
			assert.Must(t, os.WriteFile(fmt.Sprintf("/proc/%d/root/tmp/loaded", pid), nil, 0o644))
			source.expect(observe.Capture, "Captured")
			stop()
			source.remove()

			clone := w.clone()
			for range 20 {
				if got, err := s.state(t.Context(), clone.server); err != nil || got != state {
					t.Fatalf("state = %q, %v; want %q", got, err, state)
				}
			}
			if got, err := s.work(t.Context(), clone.server); err != nil || got != s.result {
				t.Errorf("work = %q, %v; want %q", got, err, s.result)
			}
		})
	}
}
