package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// statefulSet creates db, with one replica.
func (tr *trial) statefulSet() {
	assert.Must(tr.t, tr.Objects.Create(tr.t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: tr.Name, Name: "db"},
		Spec:       appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: tr.template.Labels}, Template: *tr.template},
	}))
}

func TestStatefulSetHasOneLeader(t *testing.T) {
	bothWays(t, "db-0 leads, db-1 follows, db-2 follows, db-1 follows", func(tr *trial) string {
		podName := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}
		tr.main.Env = []corev1.EnvVar{{Name: "POD_NAME", ValueFrom: podName}}
		kube.SetUp(tr.template, "role = os.environ['POD_NAME'] + (' leads' if socket.gethostname().endswith('-0') else ' follows')")
		tr.statefulSet()
		tr.captured(tr.pod("db-0"))
		tr.Kubectl("scale", "statefulset/db", "--replicas=3")
		var roles []string
		for _, name := range []string{"db-0", "db-1", "db-2"} {
			roles = append(roles, kube.Eval[string](tr.captured(tr.pod(name)), "role"))
		}
		tr.Kubectl("delete", "pod", "db-1")
		return strings.Join(append(roles, kube.Eval[string](tr.restored(tr.pod("db-1")), "role")), ", ")
	})
}

func TestOrdinalsShareASnapshotOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	for allow, second := range map[string]string{"[]": "SnapshotMismatch", "[SharedHostname]": "Restored"} {
		tr := newTrial(t, true)
		tr.set("allow: " + allow)
		tr.statefulSet()
		tr.captured(tr.pod("db-0"))
		tr.Kubectl("scale", "statefulset/db", "--replicas=2")
		assert.Equal(t, "hostname",
			kube.Eval[string](tr.reports(tr.pod("db-1"), kube.Restored, second), "socket.gethostname()"), "db-1")
	}
}

func TestNamespaceThatIsMadeAgainInheritsNothing(t *testing.T) {
	bothWays(t, true, func(tr *trial) bool {
		// The same chart with no Service would have the same fingerprint, so that is tried too.
		bare := tr.template.DeepCopy()
		bare.Spec.EnableServiceLinks = new(false)
		kube.SetUp(tr.template, "database = os.environ['DB_SERVICE_HOST']")
		install := func() (linked, unlinked *kube.Pod) {
			tr.Kubectl("create", "service", "clusterip", "db", "--tcp=5432")
			unlinked = tr.captured(tr.Run(bare))
			return tr.captured(tr.run()), unlinked
		}
		_, unlinked := install()
		token := unlinked.Token()

		tr.Kubectl("delete", "namespace", tr.Name)
		awaitStored(tr.t, tr.Space, 0)
		tr.Kubectl("create", "namespace", tr.Name)
		tr.Eventually("the service account", func() error {
			_, err := tr.Client.CoreV1().ServiceAccounts(tr.Name).Get(tr.t.Context(), "default", metav1.GetOptions{})
			return err
		})
		linked, unlinked := install()
		address := tr.Kubectl("get", "service", "db", "-o", "jsonpath={.spec.clusterIP}")
		return kube.Eval[string](linked, "database") == address && unlinked.Token() != token
	})
}

// Both tenants' pods are on the node at once, and the cold start is each one's own first start.
func TestPodThatTheDaemonHasNotSeenStartsCold(t *testing.T) {
	tr := newTrial(t, true)
	dir := t.TempDir()
	tr.set(kube.WarmProbe)
	tr.mount("data", hostPath(dir))
	kube.SetUp(tr.template, readData)
	servers := map[string]observe.Server{}
	tokens := map[string]string{}
	for _, tenant := range []string{"alice", "bobby"} {
		assert.Must(t, os.Mkdir(filepath.Join(dir, tenant), 0o755))
		assert.Must(t, os.WriteFile(filepath.Join(dir, tenant, "value"), []byte(tenant), 0o644))
		tr.main.VolumeMounts[0].SubPath = tenant
		p := tr.captured(tr.run())
		servers[tenant] = p.Server(8080)
		tokens[tenant] = p.Token()
	}

	startAPIServer := kill(t, testenv.APIServer)
	assert.Must(t, testenv.Rekindled.Restart(t.Context()))
	for tenant, server := range servers {
		_, err := observe.Eval[bool](t.Context(), server, "import threading; threading.Timer(0.1, os._exit, [1]).start(); True")
		assert.Must(t, err)
		tr.Eventually("a cold start", func() error {
			if token, err := observe.Eval[string](t.Context(), server, "token"); err != nil || token == tokens[tenant] {
				return errors.Join(err, errors.New("it is the first process, or its clone"))
			}
			return nil
		})
		value, err := observe.Eval[string](context.Background(), server, "value")
		assert.Equal(t, fmt.Sprint("the tenant, ", err), value, tenant)
	}
	startAPIServer()
	for _, p := range tr.NewPods(2) {
		p.Expect(kube.Restored, "False", "PodUnknown", "API server")
	}
}

func TestPodThatIsBeingDeletedIsNotCaptured(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, true)
	tr.set(kube.WarmProbe)
	kube.SetUp(tr.template, "warm = False")
	// No signal is sent while this runs, so only the API server tells of the deletion.
	preStop := &corev1.ExecAction{Command: []string{"sh", "-c", "touch /tmp/draining; sleep 60"}}
	tr.main.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: preStop}}
	p := tr.run().Ready()
	tr.Kubectl("delete", "pod", p.Name, "--wait=false")
	tr.Eventually("preStop", func() error {
		if !kube.Eval[bool](p, "warm = os.path.exists('/tmp/draining'); warm") {
			return errors.New("it has not begun")
		}
		return nil
	})
	p.Expect(kube.Checkpointed, "False", "Terminating")
	tr.Kubectl("exec", p.Name, "--", "pkill", "-x", "sleep")
}
