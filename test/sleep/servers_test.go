package sleep_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// Each answers with a value that it drew at its start, and has only in its memory.
const (
	nginxServer = `cd /tmp
echo "daemon off; pid /tmp/nginx.pid; error_log stderr; worker_processes 2; events {}
http { access_log off; server { listen 8080 reuseport deferred; location / { return 200 $(cat /proc/sys/kernel/random/uuid);
} } }" > nginx.conf
exec nginx -c /tmp/nginx.conf`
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
exec java -XX:TieredStopAtLevel=1 /tmp/Server.java`
	// A sleep outlasts this timeout, after which gunicorn takes a worker for hung.
	gunicornServer = `cd /tmp; cat > app.py <<END
import uuid
drawn = uuid.uuid4().hex.encode()
def app(environ, respond):
    respond('200 OK', [])
    return [drawn]
END
exec gunicorn --preload --workers 2 --timeout 4 --bind :8080 app:app`
	postgresServer = `export PGDATA=/tmp/data
install -d -o postgres -m 700 $PGDATA /var/run/postgresql
gosu postgres initdb --no-sync --auth=trust
echo 'host all all all trust' >>$PGDATA/pg_hba.conf
exec gosu postgres postgres -c listen_addresses='*' -c port=8080`
	// proxy answers with what its neighbour says.
	proxy = `import urllib.request
ask = lambda: urllib.request.urlopen('http://127.0.0.1:8081').read().decode()
Handler.do_GET = lambda self: self.answer(200, None if self.path == '/warm' else token + ask())`
)

// postgresStart makes one query, by the server's own protocol.
func postgresStart(t *testing.T, addr string) string {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	assert.Must(t, err)
	defer conn.Close()
	message := func(kind, body string) []byte {
		return append(binary.BigEndian.AppendUint32([]byte(kind), uint32(len(body)+4)), body...)
	}
	const query = "select 'start=' || md5(pg_postmaster_start_time()::text || count(*)) from pg_proc"
	_, err = conn.Write(bytes.Join([][]byte{
		message("", "\x00\x03\x00\x00user\x00postgres\x00\x00"), message("Q", query+"\x00"), message("X", ""),
	}, nil))
	assert.Must(t, err)
	answer, err := io.ReadAll(conn)
	found := regexp.MustCompile(`start=[0-9a-f]{32}`).Find(answer)
	if err != nil || found == nil {
		t.Fatalf("PostgreSQL answers %q, %v", answer, err)
	}
	return string(found)
}

func TestServersSleepAndWakeThroughAService(t *testing.T) {
	t.Parallel()
	script := func(image testenv.Image, source string) func(*trial) {
		return func(tr *trial) {
			assert.Must(tr.t, testenv.NeedImage(tr.t.Context(), image))
			tr.main.Image, tr.main.Command = string(image), []string{"sh", "-ec", source}
		}
	}
	for _, server := range []struct {
		name  string
		setUp func(*trial)
		ask   func(*testing.T, string) string
		// freed is the least that it gives back, in MiB.
		freed int64
	}{
		{"nginx", script(testenv.ServersImage, nginxServer), mustGet, 0},
		{"JVM", script(testenv.JavaImage, javaServer), mustGet, 30},
		{"gunicorn", script(testenv.ServersImage, gunicornServer), mustGet, 8},
		{"PostgreSQL", func(tr *trial) {
			script(testenv.ProgramsImage, postgresServer)(tr)
			tr.main.ReadinessProbe.ProbeHandler = command("pg_isready", "-p8080", "-Upostgres")
			tr.main.ReadinessProbe.PeriodSeconds = 3
		}, postgresStart, 8},
		{"two containers", func(tr *trial) {
			kube.SetUp(tr.template, proxy)
			tr.main.ReadinessProbe.HTTPGet.Path = "/warm"
			neighbour := kube.Puppet("neighbour", 8081)
			neighbour.ReadinessProbe.TimeoutSeconds = 10
			tr.template.Spec.Containers = append(tr.template.Spec.Containers, neighbour)
		}, mustGet, 14},
	} {
		t.Run(server.name, func(t *testing.T) {
			if !inGuest {
				t.Parallel()
			}
			tr := newTrial(t)
			server.setUp(tr)
			p := tr.run()
			addr := tr.serve(8080)
			want := server.ask(t, addr)
			for round := range 2 {
				slept := cycle(t, p, func() {
					probeRounds(t, p.Asleep().Ready(), 2+round*3)
					assert.Equal(t, "the answer", server.ask(t, addr), want)
				})
				assert.Equal(t, "the cause", slept.Cause, "a connection to port 8080")
				if slept.FreedBytes <= server.freed<<20 {
					t.Errorf("it gave back %d KiB", slept.FreedBytes>>10)
				}
				t.Logf("%+v", slept)
			}
			neverRestarted(t, p)
			if log := tr.Kubectl("logs", p.Name, "-c", "main"); regexp.MustCompile(`TIMEOUT|FATAL|alert`).MatchString(log) {
				t.Errorf("its log has a complaint:\n%s", log)
			}
		})
	}
}
