package sleep_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const (
	afterKey  = "rekindle.dev/sleep-after"
	ignoreKey = "rekindle.dev/sleep-ignore"
)

// A trial is a namespace, and the template of a pod that sleeps after 2 seconds.
type trial struct {
	*kube.Space
	t        *testing.T
	template *corev1.PodTemplateSpec
	main     *corev1.Container
}

func newTrial(t *testing.T, setUp ...string) *trial {
	tr := &trial{Space: kube.NewSpace(t), t: t, template: kube.Template()}
	tr.template.Annotations = map[string]string{afterKey: "2s"}
	tr.template.Spec.AutomountServiceAccountToken = new(false) // kubelet takes a second to mount one
	tr.template.Spec.NodeName = testenv.NodeName
	if inGuest {
		tr.template.Spec.NodeName = testenv.GuestName()
	}
	tr.main = &tr.template.Spec.Containers[0]
	tr.main.ReadinessProbe.TimeoutSeconds = 10
	kube.SetUp(tr.template, setUp...)
	return tr
}

func (tr *trial) run() *kube.Pod { return tr.Run(tr.template).Ready() }

// shareDir gives the main container a folder of the node's, at /out.
func (tr *trial) shareDir() string {
	dir := tr.t.TempDir()
	source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}
	tr.template.Spec.Volumes = []corev1.Volume{{Name: "out", VolumeSource: source}}
	tr.main.VolumeMounts = []corev1.VolumeMount{{Name: "out", MountPath: "/out"}}
	return dir
}

// serve makes a Service for a port of the pods, and returns its address once that leads to one.
func (tr *trial) serve(port int32) string {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: tr.Name, GenerateName: "web-"}, Spec: corev1.ServiceSpec{
		Selector: tr.template.Labels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(port)}},
	}}
	assert.Must(tr.t, tr.Objects.Create(tr.t.Context(), service))
	addr := net.JoinHostPort(service.Spec.ClusterIP, "80")
	tr.Eventually("the Service", func() error {
		conn, err := net.DialTimeout("tcp", addr, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return addr
}

func current(p *kube.Pod) *corev1.Pod {
	return p.Await("the manifest", func(*corev1.Pod) error { return nil })
}

func awake(p *kube.Pod, reason string, fragments ...string) *kube.Pod {
	return p.Expect(kube.Asleep, "False", reason, fragments...)
}

// An entry is a line of the daemon's log about a pod's sleep.
type entry struct {
	Msg, Cause                           string
	FreedBytes, WrittenBytes, EagerBytes int64
}

func entries(t *testing.T, p *kube.Pod) (found []entry) {
	log, err := testenv.Rekindled.Log()
	if inGuest {
		log, err = testenv.InGuest(t.Context(), "journalctl --unit=rekindled --output=cat --grep="+p.Name+" ||:")
	}
	assert.Must(t, err)
	for line := range strings.Lines(log) {
		var e entry
		mine := strings.Contains(line, fmt.Sprintf(`"namespace":%q,"pod":%q`, p.Space.Name, p.Name))
		if mine && json.Unmarshal([]byte(line), &e) == nil && (e.Msg == "asleep" || e.Msg == "awake") {
			found = append(found, e)
		}
	}
	return found
}

// cycle waits until the pod sleeps, calls wake, and waits until that has woken it. It returns the sleep's entry, with the cause.
func cycle(t *testing.T, p *kube.Pod, wake func()) entry {
	t.Helper()
	var before, after []entry
	p.Eventually("a sleep", func() error {
		if before = entries(t, p); len(before) == 0 || before[len(before)-1].Msg != "asleep" {
			return fmt.Errorf("the conditions are %+v", current(p).Status.Conditions)
		}
		return nil
	})
	wake()
	p.Eventually("a wake", func() error {
		if after = entries(t, p); len(after) == len(before) {
			return errors.New("it sleeps")
		}
		return nil
	})
	slept := before[len(before)-1]
	slept.Cause = after[len(before)].Cause
	return slept
}

// probeRounds waits until kubelet has run each of the pod's probes so many more times, and none has failed meanwhile.
func probeRounds(t *testing.T, p *kube.Pod, rounds int) {
	t.Helper()
	pod := current(p)
	counts := func() map[string]int {
		path := "/api/v1/nodes/" + pod.Spec.NodeName + "/proxy/metrics/probes"
		metrics, err := p.Client.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(t.Context())
		assert.Must(t, err)
		found := map[string]int{}
		for line := range strings.Lines(string(metrics)) {
			series, value, _ := strings.Cut(line, " ")
			if strings.HasPrefix(series, "prober_probe_total") && strings.Contains(series, string(pod.UID)) {
				found[series], _ = strconv.Atoi(strings.TrimSpace(value))
			}
		}
		return found
	}
	before := counts()
	p.Eventually("kubelet's probes", func() error {
		now := counts()
		for series, count := range now {
			passes := strings.Contains(series, `result="successful"`)
			if !passes && count > before[series] {
				t.Fatalf("a probe has failed: %s\n%s", series, p.Kubectl("get", "events"))
			}
			if passes && count < before[series]+rounds {
				return fmt.Errorf("%s has gone from %d to %d", series, before[series], count)
			}
		}
		if len(now) == 0 {
			return errors.New("kubelet has run none")
		}
		return nil
	})
}

// get makes one try.
func get(url string, header http.Header) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Header = header
	request.Close = true
	response, err := (&http.Client{Timeout: observe.Patience}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(page), err
}

func mustGet(t *testing.T, addr string) string {
	t.Helper()
	page, err := get("http://"+addr, http.Header{})
	assert.Must(t, err)
	return page
}

func (tr *trial) rekindle(args ...string) string {
	tr.t.Helper()
	out, err := exec.CommandContext(tr.t.Context(), "rekindle", append(args, "-n", tr.Name)...).CombinedOutput()
	if err != nil {
		tr.t.Fatalf("rekindle %q: %v\n%s", args, err, out)
	}
	return string(out)
}

func says(t *testing.T, text, fragment string) {
	t.Helper()
	if !strings.Contains(text, fragment) {
		t.Errorf("%q lacks %q", text, fragment)
	}
}

func neverRestarted(t *testing.T, p *kube.Pod) {
	t.Helper()
	for _, status := range current(p).Status.ContainerStatuses {
		assert.Equal(t, "restarts of "+status.Name, status.RestartCount, 0)
	}
}
