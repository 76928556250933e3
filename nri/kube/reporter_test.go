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
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

// apiServer has one pod. It fails the first patch and the first event.
type apiServer struct {
	mu      sync.Mutex
	seen    map[string]bool // by method
	patch   statusPatch
	events  []corev1.Event
	repeats int
}

func (a *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(r.Body)
	switch {
	case r.URL.Query().Has("sendInitialEvents"):
		w.WriteHeader(http.StatusBadRequest) // so that the client lists
	case r.URL.Query().Has("watch"):
		<-r.Context().Done()
	case r.URL.Path == "/api/v1/pods":
		fmt.Fprint(w, `{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"namespace":"shop","name":"web","uid":"uid"}}]}`)
	case r.URL.Path == "/api/v1/nodes":
		fmt.Fprint(w, `{"apiVersion":"v1","kind":"NodeList"}`)
	case r.URL.Path == "/apis/node.k8s.io/v1/runtimeclasses":
		fmt.Fprint(w, `{"apiVersion":"node.k8s.io/v1","kind":"RuntimeClassList"}`)
	case r.Method == http.MethodGet:
		w.WriteHeader(http.StatusForbidden)
	default:
		w.WriteHeader(a.write(r.Method, r.URL.Path, body))
		fmt.Fprint(w, "{}")
	}
}

func (a *apiServer) write(method, path string, body []byte) (code int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.seen[method] {
		a.seen[method] = true
		return http.StatusInternalServerError
	}
	if path == "/api/v1/namespaces/shop/pods/web/status" && json.Unmarshal(body, &a.patch) == nil {
		return http.StatusOK
	}
	var e corev1.Event
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &e); err != nil {
		return http.StatusBadRequest
	}
	if slices.ContainsFunc(a.events, func(other corev1.Event) bool { return other.Name == e.Name }) {
		a.repeats++
		return http.StatusConflict
	}
	a.events = append(a.events, e)
	return http.StatusCreated
}

// await waits until the pod is Checkpointed, and the server has had so many events.
func (a *apiServer) await(t *testing.T, events int) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, 20*time.Second, true, func(context.Context) (bool, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		conditions := a.patch.Status.Conditions
		return len(a.events)+a.repeats >= events && a.patch.Metadata.UID == "uid" && conditions[0].Status == corev1.ConditionTrue, nil
	})
	if err != nil {
		t.Fatalf("waiting for the conditions and %d events: %v", events, err)
	}
}

func TestReporterSaysEachThingOnce(t *testing.T) {
	api := &apiServer{seen: map[string]bool{}}
	server := httptest.NewServer(api)
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	content := fmt.Appendf(nil, `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, server.URL)
	if err := os.WriteFile(kubeconfig, content, 0o600); err != nil {
		t.Fatal(err)
	}

	// runDaemon reports before the pod is known, as a daemon that has just started does.
	runDaemon := func(events int, captures ...reason.Outcome) {
		c := New(config.Config{Kubeconfig: kubeconfig, NodeName: "node", StoreDir: t.TempDir()})
		reporter, r := NewReporter(c), report("a", 1, reason.RestoreFailed.Because("boom"))
		r.Selected = []string{"a"}
		for _, r.Capture = range captures {
			reporter.Set(r)
		}
		earlierPod := report("a", 0, reason.Restored.Because("warm"))
		earlierPod.Pod.UID = "earlier"
		reporter.Set(earlierPod)

		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() { NewAgent(c).Run(ctx, Daemon{PodChanged: reporter.Changed}) })
		running.Go(func() { reporter.Run(ctx) })
		api.await(t, events)
	}
	waiting, captured := reason.WaitingForCheckpointReadiness.Because, reason.Captured.Because("done")
	runDaemon(3, waiting("refused"), waiting("503"), reason.Capturing.Because("now"), captured, captured)
	runDaemon(5, captured)

	api.mu.Lock()
	defer api.mu.Unlock()
	var got []string
	for _, e := range api.events {
		got = append(got, e.Type+" "+e.Reason)
	}
	if want := []string{"Warning RestoreFailed", "Normal WaitingForCheckpointReadiness", "Normal Captured"}; !slices.Equal(got, want) || api.repeats != 2 {
		t.Errorf("events %q and %d repeats, want %q and the second daemon's 2", got, api.repeats, want)
	}
}
