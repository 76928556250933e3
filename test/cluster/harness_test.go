package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const (
	modeKey        = "rekindle.dev/snapshot"
	restoreFromKey = "rekindle.dev/restore-from"
	lifecycleKey   = "rekindle.dev/lifecycle"
)

func manual(settings ...string) *corev1.PodTemplateSpec {
	tmpl := kube.Template(settings...)
	tmpl.Annotations[modeKey] = "manual"
	return tmpl
}

// cloneOf has the source's spec, and no settings of its own.
func cloneOf(source *corev1.PodTemplateSpec, snapshot string) *corev1.PodTemplateSpec {
	tmpl := source.DeepCopy()
	tmpl.Annotations = map[string]string{restoreFromKey: snapshot}
	return tmpl
}

func contains(t *testing.T, what, text string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(text, fragment) {
			t.Errorf("%s lacks %q:\n%s", what, fragment, text)
		}
	}
}

func awaitStored(t *testing.T, s *kube.Space, count int) (stored []observe.Snapshot) {
	t.Helper()
	s.Eventually("the node's snapshots", func() (err error) {
		stored, err = observe.Snapshots(t.Context(), s.Name)
		if err == nil && len(stored) != count {
			err = fmt.Errorf("they are %+v, want %d", stored, count)
		}
		return err
	})
	return stored
}

func awaitGone(t *testing.T, s *kube.Space, name string, kind client.Object) {
	t.Helper()
	s.Eventually(name+" to go", func() error {
		if err := s.Objects.Get(t.Context(), client.ObjectKey{Namespace: s.Name, Name: name}, kind); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("it is %+v", kind)
	})
}

// kill ends a service until start is called, or else the test ends.
func kill(t *testing.T, service testenv.Service) (start func()) {
	start = func() { assert.Must(t, service.Start(context.Background())) }
	t.Cleanup(start)
	assert.Must(t, service.Kill(t.Context()))
	return start
}

// fakeNode has no kubelet. info is what its daemon would have published.
func fakeNode(t *testing.T, s *kube.Space, info string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "old-" + s.Name, Annotations: map[string]string{"node.rekindle.dev/info": info}},
	}
	assert.Must(t, s.Objects.Create(t.Context(), node))
	t.Cleanup(func() { assert.Must(t, client.IgnoreNotFound(s.Objects.Delete(context.Background(), node))) })
	return node
}

// A run is a call of the kubectl plugin.
type run struct {
	t *testing.T
	*exec.Cmd
	out, progress strings.Builder
}

func begin(t *testing.T, s *kube.Space, args ...string) *run {
	r := &run{
		t:   t,
		Cmd: exec.CommandContext(t.Context(), "kubectl", append([]string{"rekindle", args[0], "-n", s.Name}, args[1:]...)...),
	}
	r.Stdout, r.Stderr = &r.out, &r.progress
	assert.Must(t, r.Start())
	return r
}

func (r *run) succeeds() string {
	r.t.Helper()
	if err := r.Wait(); err != nil {
		r.t.Fatalf("%q: %v\n%s%s", r.Args, err, &r.progress, &r.out)
	}
	return r.out.String()
}

func (r *run) fails(fragments ...string) string {
	r.t.Helper()
	if r.Wait() == nil {
		r.t.Fatalf("%q succeeded:\n%s%s", r.Args, &r.progress, &r.out)
	}
	contains(r.t, "the error", r.progress.String(), fragments...)
	return r.out.String()
}

func asJSON[T any](t *testing.T, s *kube.Space, args ...string) (value T) {
	t.Helper()
	assert.Must(t, json.Unmarshal([]byte(begin(t, s, append(args, "-o", "json")...).succeeds()), &value))
	return value
}
