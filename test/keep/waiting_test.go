package keep_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

func TestAChangedVolumeMakesThePodWait(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	data := sharedDir(t)
	tmpl := keeping("log = open('/data/log', 'a')")
	mount(tmpl, "data", hostPath(data))
	pod := armed(tr.bare(tmpl))
	token := kube.Eval[string](pod, "log.write('buffered'); token")
	says(t, tr.rekindle("suspend", "pod/web"), "is kept", "Suspended")
	assert.Must(t, os.Chown(filepath.Join(data, "log"), 0, 1000)) // as kubelet does for fsGroup
	stray := filepath.Join(data, "stray")
	assert.Must(t, os.WriteFile(stray, nil, 0o644))
	out, err := tr.tryRekindle("resume", "pod/web", "--timeout=1s")
	says(t, fmt.Sprint(out, err), "ran out")
	pod.Expect(kube.KeepsState, "False", "AwaitingState", "/data", "kubectl rekindle discard -n "+tr.Name+" pod/web")

	assert.Must(t, os.Remove(stray))
	assert.Equal(t, "what it had not written yet", kube.Eval[string](resumed(pod), "log.flush(); token + open('/data/log').read()"),
		token+"buffered")
	assert.Equal(t, "the ConfigMaps", tr.Kubectl("get", "configmaps", "-o=name"), "configmap/kube-root-ca.crt\n")
	out, err = tr.tryRekindle("discard", "pod/web")
	says(t, fmt.Sprint(out, err), "has no state that waits")

	tr.stop(pod)
	state := tr.awaitState("pushed", isPushed)
	tmpl.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "VERSION", Value: "2"}}
	tr.bare(tmpl).Expect(kube.KeepsState, "False", "AwaitingState", "VERSION")
	says(t, tr.rekindle("discard", "pod/web"), "is discarded")
	if armed(pod).Token() == token {
		t.Error("discarded state came back")
	}
	tr.awaitNoCopies()
	awaitNotInRegistry(tr, state)
}

func TestOnlyOneOfTwoSuccessorsGetsTheState(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tmpl := keeping()
	tmpl.Spec.NodeSelector = nil
	tmpl.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: &metav1.LabelSelector{MatchLabels: tmpl.Labels},
	}}
	tr.Deploy(tmpl)
	token := armed(tr.NewPods(1)[0]).Token()
	tr.rekindle("suspend", "deployment/web")
	tr.Kubectl("scale", "deployment/web", "--replicas=2")
	pods := tr.NewPods(2)
	if a, b := pods[0].Ready().Token(), pods[1].Ready().Token(); (a == token) == (b == token) {
		t.Errorf("the successors of %s have %s and %s", token, a, b)
	}
}

func TestNoPodStartsPastItsStateWhileTheDaemonIsAway(t *testing.T) {
	tr := newTrial(t)
	tmpl := keeping()
	pod := armed(tr.bare(tmpl))
	token := pod.Token()
	tr.stop(pod)
	t.Cleanup(func() { assert.Must(t, testenv.Rekindled.Start(context.Background())) })
	assert.Must(t, testenv.Rekindled.Stop(t.Context()))
	tr.bare(tmpl)
	awaitRefusal := func(fragment string) {
		pod.Await("the refusal", func(p *corev1.Pod) error {
			if said := fmt.Sprint(p.Status.ContainerStatuses); !strings.Contains(said, fragment) {
				return errors.New(said)
			}
			return nil
		})
	}
	awaitRefusal("until rekindled is back")
	// Then there is no relay either.
	assert.Must(t, testenv.Containerd.Crash(t.Context(), first))
	awaitRefusal("rekindle: the pod keeps its state")
	assert.Must(t, testenv.Rekindled.Start(t.Context()))
	assert.Equal(t, "the token", resumed(pod).Token(), token)
}

func TestAContainerWithoutStateStartsAfterThoseThatHaveSome(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tmpl := keeping()
	mount(tmpl, "data", hostPath(sharedDir(t)))
	pod := armed(tr.bare(tmpl))
	token := pod.Token()
	tr.stop(pod)
	writer := kube.Puppet("writer", 8081)
	writer.Command = append(writer.Command, "open('/data/new', 'w').close()")
	writer.VolumeMounts = tmpl.Spec.Containers[0].VolumeMounts
	tmpl.Spec.Containers = append([]corev1.Container{writer}, tmpl.Spec.Containers...)
	assert.Equal(t, "the token", armed(tr.bare(tmpl)).Token(), token)
}
