package node_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

// Each of these answers GET / with words that no two cold starts share.
const (
	drawingGunicorn = `cd /tmp
cat > wsgi.py <<END
import random, ssl
ssl.RAND_bytes(1)
def app(environ, respond):
    respond('200 OK', [])
    return [f'{random.random()} {ssl.RAND_bytes(8).hex()}'.encode()]
END
gunicorn --preload --bind :8080 wsgi:app`
	drawingNginx = `cat > /tmp/nginx.conf <<'END'
user root; daemon off; pid /tmp/nginx.pid; error_log stderr;
events {}
http { access_log off; server { listen 8080; return 200 $request_id; } }
END
nginx -c /tmp/nginx.conf`
	drawingTomcat = `cd /tomcat
echo '<%= session.getId() + " " + Math.random() + " " + java.util.concurrent.ThreadLocalRandom.current().nextLong() %>' \
  > webapps/ROOT/index.jsp
CATALINA_BASE=/tomcat /usr/share/tomcat10/bin/catalina.sh run`
)

// An entrypoint that does not exec stays in the snapshot, and must be no obstacle. The probe has drawn before the capture.
func TestServersBehindEntrypointsDrawTheirOwnNumbers(t *testing.T) {
	t.Parallel()
	for _, s := range []struct {
		name       string
		entrypoint []string
		script     string
	}{
		{"gunicorn behind tini and bash", []string{"tini", "--", "bash", "-ec"}, drawingGunicorn},
		{"nginx behind dumb-init and sh", []string{"dumb-init", "sh", "-ec"}, drawingNginx},
		{"Tomcat behind bash", []string{"bash", "-ec"}, drawingTomcat},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			w := runtimeWorkload(t, testenv.ServersImage, slices.Concat(s.entrypoint, []string{s.script + "\nexit"})...)
			w.set("checkpointReadinessProbe: {httpGet: {path: /, port: 8080}}")
			var all []draws
			for _, r := range []*replica{w.source(), w.clone(), w.clone()} {
				answer, err := httpGet("/")(t.Context(), r.server)
				assert.Must(t, err)
				got := draws{Unseeded: map[string]string{}}
				for i, word := range strings.Fields(answer) {
					got.Unseeded["word "+strconv.Itoa(i)] = word
				}
				all = append(all, got)
			}
			compareDraws(t, 0, all)
		})
	}
}
