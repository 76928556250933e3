package cluster_test

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

type listed struct {
	ID, Namespace, Workload, State string
	Nodes                          []string
}

func awaitListed(t *testing.T, s *kube.Space, count int, flags ...string) (rows []listed) {
	t.Helper()
	s.Eventually("the cluster's snapshots", func() error {
		rows = asJSON[[]listed](t, s, append([]string{"list"}, flags...)...)
		rows = slices.DeleteFunc(rows, func(row listed) bool { return row.Namespace != s.Name })
		if len(rows) != count {
			return fmt.Errorf("they are %+v, want %d", rows, count)
		}
		return nil
	})
	return rows
}

func TestRevokeUnderTheOrdinaryRoles(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	for _, role := range []string{"view", "edit"} {
		s.Kubectl("create", "rolebinding", role, "--clusterrole="+role, "--user="+role+"er")
	}
	s.Deploy(kube.Template())
	source := s.NewPods(1)[0].Captured()
	s.Kubectl("scale", "deploy/web", "--replicas=2")
	clone := s.NewPods(1, source)[0].Restored()
	id := awaitStored(t, s, 1)[0].ID
	assert.Equal(t, "the row", fmt.Sprint(awaitListed(t, s, 1, "-A")[0]),
		fmt.Sprint(listed{id, s.Name, "deployment/web", "Ready", []string{testenv.NodeName}}))
	contains(t, "the table", begin(t, s, "list", "--as=viewer").succeeds(), id, "deployment/web", testenv.NodeName)

	begin(t, s, "list", "-A", "--as=viewer").fails("forbidden")
	begin(t, s, "revoke", id, "--as=viewer").fails("forbidden")
	begin(t, s, "revoke", id, "web").fails(`"web" is not a snapshot's ID`)
	begin(t, s, "revoke", id, "0123456789abcdef").fails("there is no snapshot 0123456789abcdef")
	awaitStored(t, s, 1)

	contains(t, "the output", begin(t, s, "revoke", id[:8], "--as=editer").succeeds(), id, "run on", clone.Name)
	left, err := observe.Snapshots(t.Context(), s.Name)
	assert.Equal(t, fmt.Sprint("copies on the node, ", err), len(left), 0)
	assert.Equal(t, "rows", len(asJSON[[]listed](t, s, "list")), 0)
	begin(t, s, "revoke", id).succeeds()

	s.Kubectl("scale", "deploy/web", "--replicas=3")
	next := s.NewPods(1, source, clone)[0].Expect(kube.Restored, "False", "NoSnapshot").Captured()
	assert.Equal(t, "the next pod is the source's clone", next.Token() == source.Token(), false)
}

func TestANodeWritesOnlyItsOwnInventory(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	write := func(kind, name string) string {
		object := fmt.Sprintf("---\n{apiVersion: rekindle.dev/v1alpha1, kind: %s, metadata: {name: %s}}", kind, name)
		out, _ := s.TryApply(object, "--server-side", "--as=system:node:node-9", "--as-group=system:nodes") // the output tells
		return out
	}
	contains(t, "its own", write("SnapshotInventory", "node-9"), "applied")
	contains(t, "another node's", write("SnapshotInventory", testenv.NodeName), "that have its name")
	contains(t, "a revocation", write("SnapshotRevocation", "0123456789abcdef"), "forbidden")
}

func TestANodeThatWasAwayRestoresNothingRevoked(t *testing.T) {
	s := kube.NewSpace(t)
	tmpl := kube.Template()
	source := s.Run(tmpl).Captured()
	id := awaitListed(t, s, 1)[0].ID
	archive := t.TempDir() + "/snapshot.tar"
	onNode(t, "export", id, archive)

	startDaemon := kill(t, testenv.Rekindled)
	contains(t, "the output", begin(t, s, "revoke", id).succeeds(), "have not answered", testenv.NodeName)
	assert.Equal(t, "the state", awaitListed(t, s, 1)[0].State, "Revoked")
	startDaemon()
	tmpl.Spec.Containers[0].ReadinessProbe = nil // so that nothing takes the snapshot's place
	s.Run(tmpl).Expect(kube.Restored, "False", "NoSnapshot")
	awaitListed(t, s, 0)

	onNode(t, "import", archive, "--allow-unsigned")
	cold := s.Run(tmpl).Expect(kube.Restored, "False", "NoSnapshot").Ready()
	s.Eventually("an answer", func() error {
		_, err := observe.Eval[string](t.Context(), cold.Server(8080), "token")
		return err
	})
	assert.Equal(t, "it is the source's clone", cold.Token() == source.Token(), false)
	awaitStored(t, s, 0)
}

// Such a node cannot tell an outage from being cut off, and so cannot know what has been revoked.
func TestANodeWithoutItsAPIServerRestoresNothing(t *testing.T) {
	s := kube.NewSpace(t)
	pod := s.Run(kube.Template()).Captured().Ready()
	server, token := pod.Server(8080), pod.Token()
	startAPIServer := kill(t, testenv.APIServer)
	// The container outlives the lease under which it started.
	_, err := observe.Eval[bool](t.Context(), server, "import threading; threading.Timer(2, os._exit, [1]).start(); True")
	assert.Must(t, err)
	s.Eventually("a cold start", func() error {
		if now, err := observe.Eval[string](t.Context(), server, "token"); err != nil || now == token {
			return errors.Join(err, errors.New("it is the first process, or its clone"))
		}
		return nil
	})
	startAPIServer()
	pod.Expect(kube.Restored, "False", "PodUnknown", "which snapshots are revoked")
	s.Run(kube.Template()).Restored()
}

func onNode(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "rekindle", args...).CombinedOutput(); err != nil {
		t.Fatalf("rekindle %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}
