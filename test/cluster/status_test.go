package cluster_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

func readyAfter(p *kube.Pod) (seconds float64) {
	pod := p.Ready().Await("its status", func(*corev1.Pod) error { return nil })
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			seconds = c.LastTransitionTime.Sub(pod.CreationTimestamp.Time).Seconds()
		}
	}
	return seconds
}

func TestStatusOutlastsThePods(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	s.Deploy(kube.Template())
	source := s.NewPods(1)[0].Captured().Expect(kube.Healthy, "True", "AsExpected", "source")
	cold := readyAfter(source)
	awaitStatus := func(what string, done func(summary) bool) (status summary) {
		t.Helper()
		s.Eventually(what, func() error {
			if status = asJSON[[]summary](t, s, "status")[0]; !done(status) {
				return fmt.Errorf("it is %+v", status)
			}
			return nil
		})
		return status
	}
	baseline := *awaitStatus("the cold start's time", func(w summary) bool { return w.ColdSeconds != nil }).ColdSeconds
	assert.Equal(t, "the baseline lacks the freeze", baseline < cold, true)

	s.Kubectl("scale", "deploy/web", "--replicas=0")
	s.NewPods(0)
	stored := awaitStored(t, s, 1)[0]
	contains(t, "the table", begin(t, s, "status").succeeds(), fmt.Sprint(stored.Bytes>>20, " MiB"))

	// The delay is no part of a fingerprint, and makes the clone later than any cold start was.
	delayed := fmt.Sprintf(`{"spec": {"replicas": 1, "template": {"spec": {"containers": [
		{"name": "main", "readinessProbe": {"initialDelaySeconds": %.0f}}]}}}}`, cold+2)
	s.Kubectl("patch", "deploy/web", "-p", delayed)
	s.Kubectl("rollout", "status", "deploy/web")
	clone := s.NewPods(1)[0].Restored().Expect(kube.Healthy, "True", "AsExpected", "clone")
	want := fmt.Sprintf("%.2f", baseline-readyAfter(clone))
	awaitStatus("a loss of "+want, func(w summary) bool {
		return !w.Estimated && w.SecondsSaved < 0 && fmt.Sprintf("%.2f", w.SecondsSaved) == want
	})
}

func TestACloneSaysWhereItCameFrom(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	logOfClone := func(atStart string) (lines []string, source string) {
		tmpl := kube.Template()
		kube.SetUp(tmpl, atStart)
		source = s.Run(tmpl).Captured().Name
		clone := s.Run(tmpl).Restored()
		kube.Eval[bool](clone, `print('{"last": true}', file=sys.stderr) or True`)
		s.Eventually("the log", func() error {
			lines = strings.Split(strings.TrimSpace(s.Kubectl("logs", clone.Name)), "\n")
			if lines[len(lines)-1] != `{"last": true}` {
				return fmt.Errorf("it is %q", lines)
			}
			return nil
		})
		return lines[:len(lines)-1], source
	}
	text, source := logOfClone("print('loading')")
	assert.Equal(t, "lines in a log of text", len(text), 1)
	contains(t, "the line", text[0], "rekindle: restored from snapshot", source)

	structured, _ := logOfClone(`print('{"msg": "loading"}')`)
	assert.Equal(t, "lines in a log of JSON", len(structured), 0)

	unknown, source := logOfClone("pass")
	var line struct{ Msg string }
	assert.Must(t, json.Unmarshal([]byte(unknown[0]), &line))
	contains(t, "the line in a log that was empty", line.Msg, source)
}
