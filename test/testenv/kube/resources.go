package kube

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

// Connect returns the administrator's client for Kubernetes' kinds and Rekindle's.
func Connect() (client.Client, error) {
	log.SetLogger(logr.Discard())
	kinds := runtime.NewScheme()
	config, err := testenv.AdminConfig()
	if err := errors.Join(err, scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: kinds})
}

// TryApply applies a manifest, and returns what kubectl printed.
func (s *Space) TryApply(manifest string, flags ...string) (string, error) {
	cmd := exec.CommandContext(s.t.Context(), "kubectl", append([]string{"-n", s.Name, "apply", "-f", "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(manifest)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// Apply is TryApply for a manifest that must be accepted.
func (s *Space) Apply(manifest string) {
	s.t.Helper()
	if out, err := s.TryApply(manifest); err != nil {
		s.t.Fatalf("kubectl apply: %v\n%s", err, out)
	}
}

// PodSnapshotYAML is a manifest, given what stands in podRef and what follows source, in YAML's flow style.
func PodSnapshotYAML(name, podRef, rest string) string {
	return fmt.Sprintf(`apiVersion: rekindle.dev/v1alpha1
kind: PodSnapshot
metadata: {name: %s}
spec: {source: {podRef: {%s}}, %s}`, name, podRef, rest)
}

// LifecycleYAML is a manifest, given its settings in YAML's flow style.
func LifecycleYAML(name string, settings ...string) string {
	return fmt.Sprintf(`apiVersion: rekindle.dev/v1alpha1
kind: ClusterLifecycle
metadata: {name: %s}
spec: {%s}`, name, strings.Join(settings, ", "))
}

// SetLifecycle applies a ClusterLifecycle. The test's end deletes it, or empties the default.
func (s *Space) SetLifecycle(name string, settings ...string) {
	s.t.Helper()
	s.Apply(LifecycleYAML(name, settings...))
	s.t.Cleanup(func() {
		ctx := context.Background()
		l := &v1alpha1.ClusterLifecycle{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if name != "default" {
			assert.Must(s.t, client.IgnoreNotFound(s.Objects.Delete(ctx, l)))
			return
		}
		assert.Must(s.t, s.Objects.Get(ctx, client.ObjectKeyFromObject(l), l))
		l.Spec = v1alpha1.Settings{}
		assert.Must(s.t, s.Objects.Update(ctx, l))
		s.ExpectLifecycle(name, "Published")
	})
}

// ExpectLifecycle waits until a ClusterLifecycle's condition has a reason, for its present spec.
func (s *Space) ExpectLifecycle(name, reason string, fragments ...string) {
	s.t.Helper()
	s.Eventually("ClusterLifecycle "+name+" to be "+reason, func() error {
		var l v1alpha1.ClusterLifecycle
		return errors.Join(
			s.Objects.Get(context.Background(), client.ObjectKey{Name: name}, &l),
			hasCondition(l.Status.Conditions, l.Generation, v1alpha1.Ready, reason == "Published", reason, fragments))
	})
}

// ExpectSnapshot waits until a PodSnapshot is in a state, which is Ready, Failed or "" for neither.
func (s *Space) ExpectSnapshot(name, state, reason string, fragments ...string) (ps v1alpha1.PodSnapshot) {
	s.t.Helper()
	s.Eventually("PodSnapshot "+name+" to be "+reason, func() error {
		ps = v1alpha1.PodSnapshot{}
		return errors.Join(
			s.Objects.Get(s.t.Context(), client.ObjectKey{Namespace: s.Name, Name: name}, &ps),
			hasCondition(ps.Status.Conditions, ps.Generation, v1alpha1.Ready, state == v1alpha1.Ready, reason, fragments),
			hasCondition(ps.Status.Conditions, ps.Generation, v1alpha1.Failed, state == v1alpha1.Failed, reason, fragments))
	})
	return ps
}

func hasCondition(conditions []metav1.Condition, generation int64,
	kind string, holds bool, reason string, fragments []string) error {
	c := meta.FindStatusCondition(conditions, kind)
	if c == nil || c.ObservedGeneration != generation || (c.Status == metav1.ConditionTrue) != holds || c.Reason != reason ||
		slices.ContainsFunc(fragments, func(fragment string) bool { return !strings.Contains(c.Message, fragment) }) {
		return fmt.Errorf("%s is %+v", kind, c)
	}
	return nil
}
