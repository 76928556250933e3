package podspec

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

const podWithInputs = `
spec:
  initContainers:
  - name: fetch
    image: curl
    command: [curl]
    args: [-O, model]
    envFrom: [{configMapRef: {name: proxy}}]
    env: [{name: A, value: b}, {name: TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}]
    volumeMounts: [{name: scratch, mountPath: /out}, {name: list, mountPath: /list}]
  containers:
  - name: main
    volumeMounts:
    - {name: scratch, mountPath: /scratch}
    - {name: list, mountPath: /list}
    - {name: claim, mountPath: /claim, subPath: a}
    - {name: host, mountPath: /host}
    - {name: nfs, mountPath: /nfs}
    - {name: csi, mountPath: /csi}
    - {name: own, mountPath: /own}
    - {name: image, mountPath: /image}
  volumes:
  - {name: scratch, emptyDir: {}}
  - {name: list, configMap: {name: models, defaultMode: 420}}
  - {name: claim, persistentVolumeClaim: {claimName: data}}
  - {name: host, hostPath: {path: /srv, type: Directory}}
  - {name: nfs, nfs: {server: files, path: /}}
  - {name: csi, csi: {driver: secrets, volumeAttributes: {class: a}}}
  - {name: own, ephemeral: {volumeClaimTemplate: {spec: {resources: {requests: {storage: 1Gi}}}}}}
  - {name: image, image: {reference: weights}}
`

// Stored snapshots have these digests. A newer k8s.io/api that changes one would retire them.
func TestInputsAreStable(t *testing.T) {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(podWithInputs), &pod); err != nil {
		t.Fatal(err)
	}
	got := map[fingerprint.ID]string{}
	for id, part := range LongRunning(&pod)[0].Inputs() {
		got[id] = part.Digest[:16]
	}
	want := map[fingerprint.ID]string{
		"init:fetch":    "9c0390c371a1012e",
		"volume:/claim": "2d04f558f1e5315a",
		"volume:/csi":   "4b498a422ce8d21b",
		"volume:/host":  "3601c992464ba226",
		"volume:/image": "996b6bd79c1c9e8b",
		"volume:/nfs":   "d761a4819c18715b",
		"volume:/own":   "2a5e43c129219265",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
