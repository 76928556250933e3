package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/csi"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

const readData = "with open('/data/value') as f: value = f.read().strip()"

func TestInitContainerThatWritesThePodsName(t *testing.T) {
	bothWays(t, true, func(tr *trial) bool {
		data := tr.mount("data", emptyDir())
		tr.template.Spec.InitContainers = []corev1.Container{shell("init", "cat /etc/hostname > /data/value", data)}
		kube.SetUp(tr.template, readData)
		tr.captured(tr.run())
		second := tr.reports(tr.run(), kube.Restored, "SnapshotMismatch", "content of /data differs")
		return kube.Eval[string](second, "value") == second.Name
	})
}

func TestInitContainerThatCopiesAConfigMap(t *testing.T) {
	bothWays(t, "info debug", func(tr *trial) string {
		tr.Kubectl("create", "configmap", "settings", "--from-literal=value=info")
		input := corev1.VolumeMount{Name: "settings", MountPath: "/settings"}
		tr.template.Spec.Volumes = []corev1.Volume{{Name: input.Name, VolumeSource: configMap("settings")}}
		data := tr.mount("data", emptyDir())
		tr.template.Spec.InitContainers = []corev1.Container{shell("init", "cp /settings/value /data/", input, data)}
		kube.SetUp(tr.template, readData)
		first := tr.captured(tr.run())
		unchanged := tr.restored(tr.run())

		tr.Kubectl("create", "configmap", "changed", "--from-literal=value=debug")
		tr.template.Spec.Volumes[0].VolumeSource = configMap("changed")
		changed := tr.reports(tr.run(), kube.Restored, "SnapshotMismatch", first.Name, "content of /data differs")
		return kube.Eval[string](unchanged, "value") + " " + kube.Eval[string](changed, "value")
	})
}

func TestSidecarsOutputStaysInItsPod(t *testing.T) {
	bothWays(t, true, func(tr *trial) bool {
		// It writes only once the main container runs, so each pod's main container finds the volume empty.
		script := "until [ -e /data/asked ]; do sleep 0.1; done; hostname > /data/new; mv /data/new /data/value; exec sleep infinity"
		sidecar := shell("agent", script, tr.mount("data", emptyDir()))
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		tr.template.Spec.InitContainers = []corev1.Container{sidecar}
		kube.SetUp(tr.template, "import time; open('/data/asked', 'w').close()",
			"while not os.path.exists('/data/value'): time.sleep(0.05)", readData)
		tr.reports(tr.run(), kube.Checkpointed, "VolumeChanged", "container agent can write there", "ignoreVolumes: [data]")
		second := tr.run().Ready()
		return kube.Eval[string](second, "value") == second.Name
	})
}

func TestVolumesThatStayWarm(t *testing.T) {
	bothWays(t, "weights password info started", func(tr *trial) string {
		tr.Kubectl("create", "configmap", "settings", "--from-literal=level=info")
		tr.Kubectl("create", "secret", "generic", "login", "--from-literal=password=password")
		models := tr.t.TempDir()
		assert.Must(tr.t, os.WriteFile(filepath.Join(models, "model"), []byte("weights"), 0o644))
		tr.localVolume(models)
		assert.Must(tr.t, tr.Objects.Create(tr.t.Context(), &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: tr.Name, Name: "models"}, Spec: tr.claim(),
		}))
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "models", ReadOnly: true}
		tr.mount("models", corev1.VolumeSource{PersistentVolumeClaim: claim})
		tr.mount("login", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "login"}})
		tr.mount("settings", configMap("settings"))
		reader := tr.mount("scratch", emptyDir())
		reader.ReadOnly = true
		kube.SetUp(tr.template, "with open('/scratch/log', 'a') as f: f.write('started')",
			"read = [open(path).read() for path in ('/models/model', '/login/password', '/settings/level')]")
		tr.template.Spec.Containers = append(tr.template.Spec.Containers, shell("tail", "exec sleep infinity", reader))
		tr.captured(tr.run())
		return kube.Eval[string](tr.restored(tr.run()), "' '.join(read + [open('/scratch/log').read()])")
	})
}

func TestGenericEphemeralVolumeGoesByItsContent(t *testing.T) {
	bothWays(t, "same same other", func(tr *trial) string {
		tr.mount("data", corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
			VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: tr.claim()},
		}})
		kube.SetUp(tr.template, readData)
		runWith := func(value string) *kube.Pod {
			dir := tr.t.TempDir()
			assert.Must(tr.t, os.WriteFile(filepath.Join(dir, "value"), []byte(value), 0o644))
			tr.localVolume(dir)
			return tr.run()
		}
		first := tr.captured(runWith("same"))
		second := tr.restored(runWith("same"))
		third := tr.reports(runWith("other"), kube.Restored, "SnapshotMismatch", "content of /data differs")
		return kube.Eval[string](first, "value") + " " + kube.Eval[string](second, "value") + " " + kube.Eval[string](third, "value")
	})
}

func TestInlineVolumeGoesByItsContent(t *testing.T) {
	bothWays(t, "shared shared own", func(tr *trial) string {
		var perPod atomic.Bool
		driver := csi.Serve(tr.t, tr.Space, func(pod string) string {
			if perPod.Load() {
				return pod
			}
			return "shared"
		})
		tr.mount("data", corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: driver}})
		kube.SetUp(tr.template, readData)
		first := tr.captured(tr.run())
		second := tr.restored(tr.run())
		perPod.Store(true)
		third := tr.reports(tr.run(), kube.Restored, "SnapshotMismatch", "content of /data differs")
		const seen = "'own' if value == socket.gethostname() else value"
		return fmt.Sprint(kube.Eval[string](first, seen), " ", kube.Eval[string](second, seen), " ", kube.Eval[string](third, seen))
	})
}

// A token is void once its pod has gone.
func TestTokenThatWasReadIsThePodsOwn(t *testing.T) {
	bothWays(t, "authenticated authenticated", func(tr *trial) string {
		kube.SetUp(tr.template,
			"with open('/var/run/secrets/kubernetes.io/serviceaccount/token') as f: header = 'Bearer ' + f.read()")
		review := func(p *kube.Pod) string {
			review := &authenticationv1.TokenReview{
				Spec: authenticationv1.TokenReviewSpec{Token: kube.Eval[string](p, "header.split()[1]")},
			}
			assert.Must(tr.t, tr.Objects.Create(tr.t.Context(), review))
			if bound := review.Status.User.Extra["authentication.kubernetes.io/pod-name"]; !slices.Equal(bound, []string{p.Name}) {
				return fmt.Sprintf("bound to %q %s", bound, review.Status.Error)
			}
			return "authenticated"
		}
		tr.captured(tr.run())
		clone := tr.restored(tr.run())
		longer := &corev1.Pod{ObjectMeta: *tr.template.ObjectMeta.DeepCopy(), Spec: tr.template.Spec}
		longer.Namespace = tr.Name
		longer.Name = clone.Name + "-with-a-longer-name"
		assert.Must(tr.t, tr.Objects.Create(tr.t.Context(), longer))
		return review(clone) + " " + review(tr.reports(tr.pod(longer.Name), kube.Restored, "SnapshotMismatch", "length of the token"))
	})
}

func TestWhatIsCopiedIntoAPodStaysThere(t *testing.T) {
	bothWays(t, "first second", func(tr *trial) string {
		// Its own probe is an exec too, and does not count.
		tr.main.ReadinessProbe.ProbeHandler = corev1.ProbeHandler{
			Exec: &corev1.ExecAction{Command: []string{"test", "-s", "$(INPUT)"}},
		}
		tr.main.Env = []corev1.EnvVar{{Name: "INPUT", Value: "/tmp/input"}}
		var seen []string
		for _, input := range []string{"first", "second"} {
			p := tr.run()
			p.Await("its start", func(current *corev1.Pod) error {
				if current.Status.Phase != corev1.PodRunning {
					return errors.New("it does not run")
				}
				return nil
			})
			tr.Kubectl("exec", p.Name, "--", "sh", "-c", "echo "+input+" >> /tmp/input")
			tr.reports(p, kube.Checkpointed, "InService", `"sh" was run in it`)
			seen = append(seen, strings.TrimSpace(tr.Kubectl("exec", p.Name, "--", "cat", "/tmp/input")))
		}
		tr.main.Env[0].Value = "/etc/hostname"
		tr.captured(tr.run())
		return strings.Join(seen, " ")
	})
}

// claim asks for a volume from localVolume.
func (tr *trial) claim() corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &tr.Name,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")},
		},
	}
}

func (tr *trial) localVolume(dir string) {
	onNode := corev1.NodeSelectorRequirement{
		Key:      corev1.LabelHostname,
		Operator: corev1.NodeSelectorOpIn,
		Values:   []string{testenv.NodeName},
	}
	claim := tr.claim()
	v := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{GenerateName: tr.Name + "-"},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: tr.Name, AccessModes: claim.AccessModes, Capacity: claim.Resources.Requests,
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: dir}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
			}},
		},
	}
	assert.Must(tr.t, tr.Objects.Create(tr.t.Context(), v))
	tr.t.Cleanup(func() { assert.Must(tr.t, tr.Objects.Delete(context.Background(), v)) })
}

func TestPostStartHookRunsOnce(t *testing.T) {
	bothWays(t, "done 1", func(tr *trial) string {
		script := "mkdir /tmp/setup; echo done >> /tmp/log; sleep infinity >/dev/null 2>&1 &"
		tr.main.Lifecycle = &corev1.Lifecycle{
			PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-ec", script}}},
		}
		tr.reports(tr.run(), kube.Checkpointed, "PostStartHook", "allow: [PostStart]")
		second := tr.reports(tr.run(), kube.Restored, "PostStartHook")
		return kube.Eval[string](second, "open('/tmp/log').read().strip() + ' ' + os.popen('pgrep -cx sleep').read().strip()")
	})
}

func TestPostStartHookThatIsAllowed(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, true)
	tr.main.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}}
	tr.set("allow: [PostStart]")
	token := tr.captured(tr.run()).Token()
	assert.Equal(t, "token", tr.restored(tr.run()).Token(), token)
}
