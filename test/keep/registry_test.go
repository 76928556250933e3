package keep_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// inRegistry is nil if the registry does not have the state's first container.
func inRegistry(tr *trial, state v1alpha1.KeptState) *registry.Entry {
	cfg, err := config.Load(config.Path)
	assert.Must(tr.t, err)
	session, err := (&registry.Client{Config: cfg}).Open()
	assert.Must(tr.t, err)
	entry, err := session.FindKept(tr.t.Context(), tr.Name, state.Containers[0].SnapshotID, state.Containers[0].Name)
	assert.Must(tr.t, err)
	return entry
}

func awaitNotInRegistry(tr *trial, state v1alpha1.KeptState) {
	tr.t.Helper()
	tr.Eventually("the registry's copy to go", func() error {
		if inRegistry(tr, state) != nil {
			return errors.New("it is there")
		}
		return nil
	})
}

func TestADrainWaitsForTheRegistry(t *testing.T) {
	tr := newTrial(t)
	tmpl := keeping()
	preferring(tmpl, second)
	tmpl.Spec.TerminationGracePeriodSeconds = new(int64(4))
	tr.Deploy(tmpl)
	pod := armed(tr.NewPods(1)[0])
	token, old := pod.Token(), current(pod)
	t.Cleanup(func() { assert.Must(t, testenv.Registry.Start(context.Background())) })
	assert.Must(t, testenv.Registry.Stop(t.Context()))
	drain := tr.drain(old.Spec.NodeName)
	// It says that only after more than the grace period.
	successor := tr.NewPods(1, pod)[0]
	successor.Expect(kube.KeepsState, "False", "AwaitingState", old.Spec.NodeName+" alone", "push has failed")
	pod.Expect(kube.KeepsState, "True", "Kept", "once the registry has that")
	assert.Must(t, testenv.Registry.Start(t.Context()))
	assert.Must(t, drain.Wait())
	assert.Equal(t, "the token", resumed(successor).Token(), token)
}

func TestASecondKeepPushesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tmpl := keeping("import hashlib; data = bytearray(os.urandom(128 << 20))")
	pod := armed(tr.bare(tmpl))
	const sum = "hashlib.sha256(data).hexdigest()"
	pushed := map[string]bool{}
	var last v1alpha1.KeptState
	for round, node := range []string{second, first, first} {
		want := kube.Eval[string](pod, fmt.Sprintf("for at in range(%d, len(data), 4 << 20): data[at] ^= 1\n%s", round<<20, sum))
		tr.stop(pod)
		state := tr.awaitState("pushed", isPushed)
		var sent int64
		for _, chunk := range inRegistry(tr, state).Chunks {
			if !pushed[chunk.Digest.String()] {
				sent += chunk.Size
			}
			pushed[chunk.Digest.String()] = true
		}
		t.Logf("keep %d has pushed %d KiB", round+1, sent>>10)
		if round > 0 && (sent > 16<<20 || inRegistry(tr, last) != nil) {
			t.Errorf("keep %d has pushed %d MiB, or has left the last one in the registry", round+1, sent>>20)
		}
		last = state
		tmpl.Spec.NodeSelector[corev1.LabelHostname] = node
		if round == 2 { // pages that the snapshot has inherited can be copied too
			tmpl.Annotations[kube.ContainersKey] = "[{name: main, memory: Copy}]"
		}
		assert.Equal(t, "the memory", kube.Eval[string](resumed(tr.bare(tmpl)), sum), want)
	}
}

func TestStateIsPushedAgainWhenItsKeyIsRetired(t *testing.T) {
	tr := newTrial(t)
	tmpl := keeping()
	pod := armed(tr.bare(tmpl))
	token := pod.Token()
	tr.stop(pod)
	tr.awaitState("pushed", isPushed)
	cfg, err := config.Load(config.Path)
	assert.Must(t, err)
	keys := keyring.Ring{keyring.NewKey(time.Time{})}.Text()
	for _, file := range []string{cfg.RegistryKeys(), testenv.OnSecondNode(cfg.RegistryKeys())} {
		assert.Must(t, os.WriteFile(file, keys, 0o600))
	}
	tmpl.Spec.NodeSelector[corev1.LabelHostname] = second
	assert.Equal(t, "the token", resumed(tr.bare(tmpl)).Token(), token)
}
