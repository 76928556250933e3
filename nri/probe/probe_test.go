package probe

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rekindle-dev/rekindle/hooks"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

// tryOnce runs a probe against the test's own process, and returns its first failure.
func tryOnce(t *testing.T, handler corev1.ProbeHandler, ports ...corev1.ContainerPort) (failure error) {
	if os.Geteuid() != 0 {
		t.Skip("entering a namespace needs root")
	}
	probe := &corev1.Probe{ProbeHandler: handler, TimeoutSeconds: 60}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Ports: ports, ReadinessProbe: probe}}}}
	container, _ := podspec.Find(pod, "main")
	ips := []netip.Addr{netip.MustParseAddr("127.0.0.1")}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	readiness := hooks.Readiness{Checks: Checks(container, ips), OnFailure: func(err error) {
		failure = err
		cancel()
	}}
	if err := readiness.Wait(ctx, hooks.Target{PID: os.Getpid(), PodIPs: ips}); failure == nil {
		return err
	}
	return failure
}

func portOf(listener net.Listener) int32 { return int32(listener.Addr().(*net.TCPAddr).Port) }

func serveHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/ok":
	case "/headers":
		if r.Host != "shop" || r.URL.RawQuery != "a=b" || !strings.HasPrefix(r.UserAgent(), "kube-probe/") {
			w.WriteHeader(http.StatusBadRequest)
		}
	case "/moved":
		http.Redirect(w, r, "/cold", http.StatusFound)
	case "/elsewhere":
		http.Redirect(w, r, "http://login.invalid/", http.StatusFound)
	case "/loop":
		http.Redirect(w, r, "/loop", http.StatusFound)
	default:
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func TestVerdictsAreKubelets(t *testing.T) {
	plain, secure := httptest.NewServer(http.HandlerFunc(serveHTTP)), httptest.NewTLSServer(http.HandlerFunc(serveHTTP))
	defer plain.Close()
	defer secure.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	states, server := health.NewServer(), grpc.NewServer()
	states.SetServingStatus("model", healthv1.HealthCheckResponse_NOT_SERVING)
	healthv1.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	web := corev1.ContainerPort{Name: "web", ContainerPort: portOf(plain.Listener)}
	get := func(path string, headers ...corev1.HTTPHeader) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("web"), HTTPHeaders: headers}}
	}
	https := get("/ok")
	https.HTTPGet.Scheme, https.HTTPGet.Port = corev1.URISchemeHTTPS, intstr.FromInt32(portOf(secure.Listener))
	tcp := func(port string) corev1.ProbeHandler {
		return corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromString(port)}}
	}
	rpc := func(service string) corev1.ProbeHandler {
		return corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: portOf(listener), Service: &service}}
	}
	for name, tc := range map[string]struct {
		handler corev1.ProbeHandler
		failure string
	}{
		"200":                        {get("ok"), ""},
		"503":                        {get("/cold"), "status 503"},
		"headers and a query":        {get("/headers?a=b", corev1.HTTPHeader{Name: "Host", Value: "shop"}), ""},
		"a redirect":                 {get("/moved"), "status 503"},
		"a redirect to another host": {get("/elsewhere"), ""},
		"endless redirects":          {get("/loop"), "no complete answer"},
		"an unknown certificate":     {https, ""},
		"a listener":                 {tcp("web"), ""},
		"an unknown port":            {tcp("other"), "no port of the name"},
		"serving":                    {rpc(""), ""},
		"not serving":                {rpc("model"), "NOT_SERVING"},
		"an unknown service":         {rpc("other"), "NotFound"},
	} {
		err := tryOnce(t, tc.handler, web)
		if (err == nil) != (tc.failure == "") || err != nil && !strings.Contains(err.Error(), tc.failure) {
			t.Errorf("%s: got %v, want %q", name, err, tc.failure)
		}
	}
}
