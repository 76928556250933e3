package cluster_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/cri"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

var (
	seed       = flag.Uint64("seed", 1, "seed of the order of faults")
	faultCount = flag.Int("faults", 2, "number of faults to inject")
)

func TestLosingTheAPIServer(t *testing.T) {
	stage.ExpectNoLeaks(t) // the pods of earlier tests are gone
	node := stage.New(t)
	steps := stage.Steps()
	order := rand.New(rand.NewPCG(*seed, 0)).Perm(len(steps))
	for i := range *faultCount {
		step := steps[order[i%len(order)]]
		t.Run("at "+step.Name, func(t *testing.T) { loseAPIServer(t, node, step) })
		stage.ExpectNoLeaks(t)
	}
}

func loseAPIServer(t *testing.T, node *stage.Stage, step stage.Step) {
	s := kube.NewSpace(t)
	tmpl := kube.Template(kube.WarmProbe, stage.Lifecycle)
	kube.SetUp(tmpl, stage.Hooks)
	tmpl.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "holds", MountPath: "/holds"}}
	tmpl.Spec.Volumes = []corev1.Volume{{
		Name:         "holds",
		VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: node.Holds}},
	}}
	told := "captured"
	if step.Restore {
		told = "restored"
		s.Run(tmpl).Captured()
	}
	var victim *kube.Pod
	node.Hold(t, step, func() { victim = s.Run(tmpl) })
	t.Cleanup(func() { assert.Must(t, testenv.APIServer.Start(context.Background())) })
	assert.Must(t, testenv.APIServer.Kill(t.Context()))
	node.Release(t)

	server := serverByCRI(t, victim)
	s.Eventually("the application's release and the snapshot", func() error {
		last, err := observe.Eval[string](t.Context(), server, "events[-1]")
		snapshots, listErr := observe.Snapshots(t.Context(), s.Name)
		if last != told || len(snapshots) != 1 {
			return errors.Join(errors.New("it was last told "+last), err, listErr)
		}
		return nil
	})

	assert.Must(t, testenv.APIServer.Start(t.Context()))
	if step.Restore {
		victim.Restored().AwaitEvents("Restored")
	} else {
		victim.Captured().AwaitEvents("NoSnapshot", "WaitingForCheckpointReadiness", "Captured")
	}
	victim.Ready().AwaitRestart(0)
}

// serverByCRI finds a pod's puppet without the API server.
func serverByCRI(t *testing.T, p *kube.Pod) observe.Server {
	client, err := cri.Connect()
	assert.Must(t, err)
	defer client.Close()
	filter := &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{"io.kubernetes.pod.name": p.Name}}
	listed, err := client.Runtime.ListPodSandbox(t.Context(), &runtimeapi.ListPodSandboxRequest{Filter: filter})
	assert.Must(t, err)
	request := &runtimeapi.PodSandboxStatusRequest{PodSandboxId: listed.GetItems()[0].GetId()}
	sandbox, err := client.Runtime.PodSandboxStatus(t.Context(), request)
	assert.Must(t, err)
	return observe.ServerOn(sandbox.GetStatus().GetNetwork().GetIp(), 8080)
}
