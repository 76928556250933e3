package keep_test

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/anyuser"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// A program runs a script of the programs lane, whose common.sh says what that defines.
type program struct {
	*trial
	script string
}

func newProgram(t *testing.T, name, overrides string) program {
	p := program{trial: newTrial(t)}
	for _, file := range []string{"common", name} {
		content, err := os.ReadFile("../programs/testdata/" + file + ".sh")
		assert.Must(t, err)
		p.script += string(content)
	}
	p.script += overrides + "\n"
	return p
}

func (p program) command(host, function string) []string {
	return []string{"env", "HOST=" + host, "NOTE=remembered", "bash", "-c", p.script + function}
}

// template has a persistent volume at /data.
func (p program) template(image testenv.Image, probe corev1.ProbeHandler) *corev1.PodTemplateSpec {
	needImage(p.t, image)
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: p.Name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes,
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: hostPath(sharedDir(p.t)).HostPath},
	}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: p.Name, Name: "data"}}
	claim.Spec = corev1.PersistentVolumeClaimSpec{AccessModes: modes, VolumeName: p.Name}
	claim.Spec.Resources.Requests = size
	assert.Must(p.t, errors.Join(p.Objects.Create(p.t.Context(), volume), p.Objects.Create(p.t.Context(), claim)))
	tmpl := keeping()
	tmpl.Spec.Containers[0] = corev1.Container{
		Name: "main", Image: string(image), ImagePullPolicy: corev1.PullNever, Command: p.command("127.0.0.1", "serve"),
		ReadinessProbe: &corev1.Probe{ProbeHandler: probe, PeriodSeconds: 1, TimeoutSeconds: 10},
	}
	mount(tmpl, "data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}})
	return tmpl
}

func needImage(t *testing.T, image testenv.Image) {
	err := testenv.NeedImage(t.Context(), image)
	if errors.Is(err, testenv.ErrNoConda) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	assert.Must(t, err)
}

// clients runs the clients on the first node. They reach a server by its present address.
func (p program) clients() (call func(server *kube.Pod, function string) *exec.Cmd) {
	needImage(p.t, testenv.ProgramsImage)
	pod := p.Run(&corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		NodeName: first, TerminationGracePeriodSeconds: new(int64(0)),
		Containers: []corev1.Container{
			{Name: "main", Image: testenv.ProgramsImage, ImagePullPolicy: corev1.PullNever, Command: []string{"sleep", "infinity"}},
		},
	}}).Ready()
	return func(server *kube.Pod, function string) *exec.Cmd {
		args := append([]string{"-n", p.Name, "exec", pod.Name, "--"}, p.command(current(server).Status.PodIP, function)...)
		return exec.CommandContext(p.t.Context(), "kubectl", args...)
	}
}

func (p program) must(cmd *exec.Cmd) string {
	p.t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("%v: %s%s", err, out, &complaints)
	}
	return strings.TrimSpace(string(out))
}

func execProbe(command ...string) corev1.ProbeHandler {
	return corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: command}}
}

func TestJupyterLabKeepsItsKernelOverThreeNightsAndADrain(t *testing.T) {
	p := newProgram(t, "jupyterlab", `export HOME=/data
serve() { cd; exec tini -g -- jupyter lab --ip=0.0.0.0 --port=8080 --no-browser --LabApp.extension_manager=readonly; }
work() { execute "$(notebook)" "(days := globals().get('days', 0) + 1)" \
	"(diary := globals().get('diary') or open('diary', 'w', buffering=1)).write(f'{days}\n')" "open('diary').read().split()"; }`)
	anyuser.AllowOnBothNodes(t)
	api := &corev1.HTTPGetAction{Path: "/api", Port: intstr.FromInt(8080)}
	tmpl := p.template(testenv.JupyterImage, corev1.ProbeHandler{HTTPGet: api})
	assert.Must(t, testenv.NeedImageOnSecondNode(t.Context(), testenv.JupyterImage))
	tmpl.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), FSGroup: new(int64(1000))}
	preferring(tmpl, second)
	pod := p.statefulSet(tmpl)
	call := p.clients()
	p.must(call(armed(pod), "remember; work"))
	for range 3 {
		p.rekindle("suspend", "statefulset/web")
		p.rekindle("resume", "statefulset/web")
		p.must(call(resumed(pod), "work"))
	}
	assert.Equal(t, "the node", current(pod).Spec.NodeName, second)
	assert.Must(t, p.drain(second).Wait())
	assert.Equal(t, "the node", current(resumed(pod)).Spec.NodeName, first)
	assert.Equal(t, "the kernel's answers", p.must(call(pod, "check; work")), "5\n2\n['1', '2', '3', '4', '5']")
}

func TestRedisKeepsUnsavedKeys(t *testing.T) {
	t.Parallel()
	p := newProgram(t, "redis", `serve() { cd /data; exec redis-server --protected-mode no --save ''; }`)
	pod := p.statefulSet(p.template(testenv.ProgramsImage, execProbe("redis-cli", "ping")))
	call := p.clients()
	const contents = "cli get note; cli dbsize; field run_id"
	p.must(call(armed(pod), "remember; load"))
	before := p.must(call(pod, contents))
	p.stop(pod)
	assert.Equal(t, "the keys", p.must(call(resumed(pod), contents)), before)
}

func TestPostgreSQLStoppedUnderWritesHasEveryCommit(t *testing.T) {
	anyuser.Allow(t)
	p := newProgram(t, "postgresql", `
write() {
	seq "$1" 4 10000000 | sed 's/.*/insert into acks values (&) returning n;/' |
		psql -qAt -v ON_ERROR_STOP=1 -f - 'keepalives_idle=1 keepalives_interval=1 tcp_user_timeout=5000'
}`)
	pod := p.statefulSet(p.template(testenv.ProgramsImage, execProbe("pg_isready")))
	call := p.clients()
	p.must(call(armed(pod), "remember; sql 'create table acks (n int)'"))
	const started = "sql 'select pg_postmaster_start_time()'"
	since := p.must(call(pod, started))
	for range 2 {
		var acknowledged strings.Builder
		p.must(call(pod, "sql 'truncate acks'"))
		writers := call(pod, "for n in 1 2 3 4; do write $n 2>/dev/null & done; wait")
		writers.Stdout = &acknowledged
		assert.Must(t, writers.Start())
		p.Eventually("the writes", func() error {
			return call(pod, "expect t sql 'select count(*) > 200 from acks'").Run()
		})
		p.stop(pod)
		assert.Must(t, writers.Wait())
		stored := strings.Fields(p.must(call(resumed(pod), "sql 'select n from acks'")))
		slices.Sort(stored)
		acks := strings.Fields(acknowledged.String())
		for _, n := range acks {
			if _, found := slices.BinarySearch(stored, n); !found {
				t.Fatalf("commit %s was acknowledged, and is gone", n)
			}
		}
		if len(acks) < 196 {
			t.Fatalf("only %d commits were acknowledged", len(acks))
		}
	}
	assert.Equal(t, "the server's start", p.must(call(pod, started)), since)
	p.must(call(pod, "load; check"))
}
