package upgrade_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func (r release) podSnapshot(t *testing.T, awaitUpgrade func()) {
	s := kube.NewSpace(t)
	source := s.Run(manual()).Ready()
	capture := func(name string) string {
		return rekindle(t, "checkpoint", source.Name, "-n", s.Name, "--name", name, "-o", "json")
	}
	printed := capture("warm")
	s.Kubectl("wait", "--for=condition=Shared", "podsnapshot/warm")
	before := s.Kubectl("get", "podsnapshot/warm", "-o", "json")

	awaitUpgrade()
	assert.Equal(t, "the clone's token", s.Run(cloneOf(manual())).Restored().Token(), source.Token())
	after := s.Kubectl("get", "podsnapshot/warm", "-o", "json")
	expectKept(t, "the PodSnapshot", before, after, "resourceVersion")
	expectFields(t, r.firstColumn(t, "api.md", "Field of `status`"), after)

	uid := string(s.ExpectSnapshot("warm", "Ready", "Captured").UID)
	awaitPushed(t, s, uid, 1)
	s.Kubectl("delete", "podsnapshot/warm", "--timeout=2m")
	awaitSnapshots(t, s, 0)
	awaitPushed(t, s, uid, 0)
	s.Run(cloneOf(manual())).Expect(kube.Restored, "False", "NoSnapshot")
	expectKept(t, "checkpoint", printed, capture("warm"),
		"uid", "resourceVersion", "creationTimestamp", "managedFields", "lastTransitionTime", "message", "snapshotID", "sizeBytes")
}

// The last release's controller makes the request, and the checkout's has to take the answer.
func pendingPodSnapshot(t *testing.T, awaitUpgrade func()) {
	s := kube.NewSpace(t)
	template := manual(kube.WarmProbe)
	kube.SetUp(template, "warm = False")
	addModelVolume(t, template)
	source := s.Run(template).Ready()
	s.Apply(kube.PodSnapshotYAML("warm", "name: "+source.Name, ""))
	s.ExpectSnapshot("warm", "", "WaitingForCheckpointReadiness")

	awaitUpgrade()
	kube.Eval[any](source, "warm = True")
	s.ExpectSnapshot("warm", "Ready", "Captured")
	assert.Equal(t, "the clone's token", s.Run(cloneOf(template)).Restored().Token(), source.Token())
}

func clusterLifecycle(t *testing.T, awaitUpgrade func()) {
	s := kube.NewSpace(t)
	s.SetLifecycle(s.Name, kube.WarmProbe, kube.HTTPLifecycle)
	s.ExpectLifecycle(s.Name, "Published")
	template := kube.Template()
	template.Annotations["rekindle.dev/lifecycle"] = s.Name
	s.Run(template).Captured()
	before := s.Kubectl("get", "clusterlifecycle", s.Name, "-o", "json")

	awaitUpgrade()
	expectWhole(t, onlySnapshot(t, s).ID)
	source := s.Run(template).Captured()
	clone := s.Run(template).Restored()
	assert.Equal(t, "the clone's token", clone.Token(), source.Token())
	assert.Equal(t, "the lifecycle's hooks", kube.Eval[string](clone, "' '.join(events)"), "checkpointing restored")
	s.ExpectLifecycle(s.Name, "Published")
	after := s.Kubectl("get", "clusterlifecycle", s.Name, "-o", "json")
	expectKept(t, "the ClusterLifecycle", before, after, "resourceVersion", "lastTransitionTime")

	s.SetLifecycle(s.Name, kube.WarmProbe)
	awaitSnapshots(t, s, 0)
	s.Kubectl("delete", "clusterlifecycle", s.Name, "--timeout=2m")
	awaitNotOnNode(s, `\"`+s.Name+`\"`)
	s.Run(template).Expect(kube.Restored, "False", "InvalidSettings", "no ClusterLifecycle")
}

// crds needs every field, limit and column to be kept, and the last release's examples to be accepted.
func (r release) crds(t *testing.T, awaitUpgrade func()) {
	s := kube.NewSpace(t)
	specs := func() string {
		items := s.Kubectl("get", "-f", filepath.Join(r.source, "install/crds"), "-o", "jsonpath={range .items[*]}{.spec},{end}")
		return "[" + items + "]"
	}
	before := specs()

	awaitUpgrade()
	expectKept(t, "the CRDs", before, specs(), "description")
	s.Kubectl("apply", "--dry-run=server", "-f", filepath.Join(r.source, "install/examples"))
}

// offSwitches turns the whole node off, so nothing may run beside it.
func offSwitches(t *testing.T) {
	s := kube.NewSpace(t)
	s.Kubectl("annotate", "runtimeclass", testenv.RuntimeHandler, "rekindle.dev/disabled=true")
	awaitStart(s, "Disabled")
	s.Kubectl("annotate", "runtimeclass", testenv.RuntimeHandler, "rekindle.dev/disabled-")
	awaitStart(s, "NotRequested")
	assert.Must(t, testenv.Install(t.Context(), testenv.Bundle(), "--set", "disabled=true"))
	awaitStart(s, "Disabled")
}

// awaitStart starts pods until one has that outcome, because a node hears of a switch a moment late.
func awaitStart(s *kube.Space, reason string) {
	s.Eventually("a start that is "+reason, func() error {
		pod := s.Run(manual()).Expect(kube.Settled, "True", "NoFreezeAhead")
		got := s.Kubectl("get", "pod", pod.Name, "-o", `jsonpath={.status.conditions[?(@.type=="`+kube.Restored+`")].reason}`)
		if got != reason {
			return fmt.Errorf("the last was %s", got)
		}
		return nil
	})
}

func awaitSnapshots(t *testing.T, s *kube.Space, count int) {
	t.Helper()
	s.Eventually(fmt.Sprint(count, " snapshots"), func() error {
		snapshots, err := observe.Snapshots(t.Context(), s.Name)
		if err == nil && len(snapshots) != count {
			return fmt.Errorf("the node has %+v", snapshots)
		}
		return err
	})
}

func awaitNotOnNode(s *kube.Space, text string) {
	s.Eventually(text+" to leave the Node", func() error {
		annotations := s.Kubectl("get", "node", testenv.NodeName, "-o", "jsonpath={.metadata.annotations}")
		if strings.Contains(annotations, text) {
			return fmt.Errorf("its annotations are %s", annotations)
		}
		return nil
	})
}

// awaitPushed waits until the registry has that many snapshots of a PodSnapshot.
func awaitPushed(t *testing.T, s *kube.Space, uid string, count int) {
	t.Helper()
	cfg, err := config.Load(config.Path)
	assert.Must(t, err)
	s.Eventually(fmt.Sprint(count, " snapshots in the registry"), func() error {
		session, err := (&registry.Client{Config: cfg}).Open()
		if err != nil {
			return err
		}
		entries, err := session.Find(t.Context(), registry.ByOwner(s.Name, uid), nil, fingerprint.Node{})
		if err == nil && len(entries) != count {
			return fmt.Errorf("it has %d", len(entries))
		}
		return err
	})
}
