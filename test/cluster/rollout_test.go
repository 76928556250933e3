package cluster_test

import (
	"fmt"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// rollOut runs a command that changes the Deployment web, and returns its one new pod once the old one is gone.
func rollOut(t *testing.T, s *kube.Space, old *kube.Pod, args ...string) *kube.Pod {
	t.Helper()
	s.Kubectl(args...)
	next := s.NewPods(1, old)[0]
	s.Kubectl("wait", "--for=delete", "pod/"+old.Name, "--timeout=2m")
	return next
}

func TestABakeOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	file := manifest(t, deployment("web", 1, kube.Template()))
	s.Apply(file)
	pod := rollOut(t, s, s.NewPods(1)[0].Captured(), "rollout", "restart", "deploy/web").Captured()

	baked := asJSON[[]stored](t, s, "bake", "-f", inFile(t, file))[0]
	pod = rollOut(t, s, pod, "rollout", "restart", "deploy/web").Expect(kube.Restored, "True", "Restored", baked.ID)
	assert.Equal(t, "what a second bake finds", asJSON[[]stored](t, s, "bake", "deploy/web")[0].ID, baked.ID)

	const revision = `{"spec": {"template": {"metadata": {"annotations": {"rekindle.dev/revision": "2"}}}}}`
	rollOut(t, s, pod, "patch", "deploy/web", "-p", revision).Expect(kube.Restored, "False", "SnapshotMismatch", "revision")
}

func TestARestartRenewsWhatCannotBeCompared(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	file := manifest(t, deployment("web", 0, kube.Template("allow: [Connections]")))
	s.Apply(file)
	s.Kubectl("rollout", "restart", "deploy/web")
	baked := asJSON[[]stored](t, s, "bake", "-f", inFile(t, file))[0]
	s.Kubectl("scale", "deploy/web", "--replicas=1")
	pod := s.NewPods(1)[0].Expect(kube.Restored, "True", "Restored", baked.ID)
	// The mark has whole seconds, and a bake takes longer than one.
	rollOut(t, s, pod, "rollout", "restart", "deploy/web").Expect(kube.Restored, "False", "SnapshotMismatch", "restartedAt")
}

func TestOldRevisionsGoAndARollbackIsWarm(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	s.Deploy(kube.Template())
	pod := s.NewPods(1)[0].Captured()
	var tokens []string
	for version := range 3 {
		pod = rollOut(t, s, pod, "set", "env", "deploy/web", fmt.Sprint("VERSION=", version)).Captured()
		tokens = append(tokens, pod.Token())
	}
	awaitStored(t, s, 3)
	assert.Equal(t, "token", rollOut(t, s, pod, "rollout", "undo", "deploy/web").Restored().Token(), tokens[1])
}
