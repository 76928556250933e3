package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

// apiServer has one pod, one Node and maybe the RuntimeClass. Its watches stay silent, as if they lagged.
type apiServer struct {
	config config.Config

	mu      sync.Mutex
	node    corev1.Node
	classes string
	// failOnce holds the methods whose next request for the pod fails.
	failOnce map[string]bool
	// refusals holds the status that each event of a reason gets.
	refusals map[string]int
	patch    statusPatch
	events   []corev1.Event
	repeats  int
}

func newAPIServer(t *testing.T, nodeAnnotations map[string]string) *apiServer {
	a := &apiServer{}
	a.node.APIVersion, a.node.Kind, a.node.Name = "v1", "Node", "node"
	a.node.ResourceVersion = "1"
	a.node.Annotations = nodeAnnotations
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	a.config = config.Config{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), NodeName: "node", StoreDir: t.TempDir()}
	const kubeconfig = `{current-context: c, contexts: [{name: c, context: {cluster: c}}],
		clusters: [{name: c, cluster: {server: %q}}]}`
	if err := os.WriteFile(a.config.Kubeconfig, fmt.Appendf(nil, kubeconfig, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	return a
}

func (a *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Query().Has("sendInitialEvents") {
		w.WriteHeader(http.StatusBadRequest) // so that the client lists
		return
	}
	if r.URL.Query().Has("watch") {
		<-r.Context().Done()
		return
	}
	body, _ := io.ReadAll(r.Body)
	a.mu.Lock()
	defer a.mu.Unlock()
	switch r.URL.Path {
	case "/api/v1/pods":
		fmt.Fprint(w, `{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"namespace":"shop","name":"web","uid":"uid"}}]}`)
	case "/api/v1/nodes":
		node, _ := json.Marshal(a.node)
		fmt.Fprintf(w, `{"apiVersion":"v1","kind":"NodeList","items":[%s]}`, node)
	case "/apis/node.k8s.io/v1/runtimeclasses":
		fmt.Fprintf(w, `{"apiVersion":"node.k8s.io/v1","kind":"RuntimeClassList","items":[%s]}`, a.classes)
	case "/api/v1/nodes/node":
		a.patchNode(body)
		_ = json.NewEncoder(w).Encode(a.node)
	case "/api/v1/namespaces/shop/pods/web/status", "/api/v1/namespaces/shop/events":
		w.WriteHeader(a.write(r.Method, body))
		fmt.Fprint(w, "{}")
	default:
		w.WriteHeader(http.StatusForbidden)
	}
}

func (a *apiServer) patchNode(body []byte) {
	var patch struct {
		Metadata struct {
			Labels      map[string]string
			Annotations exchange.Annotations
		}
	}
	_ = json.Unmarshal(body, &patch)
	if patch.Metadata.Labels != nil {
		a.node.Labels = patch.Metadata.Labels
	}
	for key, value := range patch.Metadata.Annotations {
		delete(a.node.Annotations, key)
		if value != nil {
			a.node.Annotations[key] = *value
		}
	}
	version, _ := strconv.Atoi(a.node.ResourceVersion)
	a.node.ResourceVersion = strconv.Itoa(version + 1)
}

func (a *apiServer) write(method string, body []byte) (code int) {
	if a.failOnce[method] {
		delete(a.failOnce, method)
		return http.StatusInternalServerError
	}
	if method == http.MethodPatch && json.Unmarshal(body, &a.patch) == nil {
		return http.StatusOK
	}
	var e corev1.Event
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &e); err != nil {
		return http.StatusBadRequest
	}
	if code, refused := a.refusals[e.Reason]; refused {
		return code
	}
	if slices.ContainsFunc(a.events, func(other corev1.Event) bool { return other.Name == e.Name }) {
		a.repeats++
		return http.StatusConflict
	}
	a.events = append(a.events, e)
	return http.StatusCreated
}

// await calls done with the server's lock held.
func (a *apiServer) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, 20*time.Second, true, func(context.Context) (bool, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		return done(), nil
	})
	if err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

// run starts an agent and a reporter, and returns what stops them.
func run(t *testing.T, reporter *Reporter, daemon Daemon) (stop func()) {
	daemon.PodChanged = reporter.Changed
	daemon.Check = func(context.Context) error { return nil }
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { NewAgent(reporter.cluster).Run(ctx, daemon) })
	running.Go(func() { reporter.Run(ctx) })
	t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}
