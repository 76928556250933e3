package explain

import (
	"fmt"
	"strings"
	"testing"
)

func TestNotesOnGPUs(t *testing.T) {
	const pod = `
apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations: {rekindle.dev/containers: "{name: main, gpu: %s}"}
spec:
  runtimeClassName: rekindle
  containers: [{name: main, image: web, resources: {limits: {%s}}, readinessProbe: {tcpSocket: {port: 80}}}]`
	for _, c := range []struct{ mode, limit, says, lacks string }{
		{"Closed", "nvidia.com/gpu: 1", "open the GPU in postCheckpoint and postRestore. Or set gpu: Checkpoint", "experimental"},
		{"Checkpoint", "nvidia.com/gpu: 1", "allow: [SharedRandom]", "must be unopened"},
		{"Checkpoint", "nvidia.com/gpu: 2", "--launch-job", "must be unopened"},
		{"Checkpoint", "nvidia.com/mig-1g.5gb: 1", "cannot save nvidia.com/mig-1g.5gb", "Or set"},
		{"Closed", "amd.com/gpu: 1", "cannot save amd.com/gpu", "Or set"},
	} {
		_, _, e := explainManifest(t, fmt.Sprintf(pod, c.mode, c.limit))
		notes := fmt.Sprint(e.Notes)
		if !e.CanCapture || !strings.Contains(notes, c.says) || strings.Contains(notes, c.lacks) {
			t.Errorf("%s with %s: %+v", c.mode, c.limit, e)
		}
	}
}
