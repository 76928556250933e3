package controller

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
)

func TestOnlyALastingTaintFencesANodeOff(t *testing.T) {
	var served corev1.Node
	served.Annotations = map[string]string{exchange.CheckedKey: "true"}
	tainted := func(key string, effect corev1.TaintEffect) corev1.Node {
		return corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: key, Effect: effect}}}}
	}
	sandboxed := *served.DeepCopy()
	sandboxed.Annotations[exchange.InfoKey] = `{"sandboxed": true}`
	shrinkNode(&sandboxed)
	gpu := tainted("gpu", corev1.TaintEffectNoExecute)
	for name, c := range map[string]struct {
		nodes []corev1.Node
		want  string
	}{
		"all have Rekindle": {[]corev1.Node{served, served}, ""},
		"none has":          {[]corev1.Node{gpu}, "open"},
		"one has no taint":  {[]corev1.Node{served, gpu, {}}, "open"},
		"one is joining":    {[]corev1.Node{served, tainted(corev1.TaintNodeNotReady, corev1.TaintEffectNoSchedule)}, "open"},
		"one is avoided":    {[]corev1.Node{served, tainted("spot", corev1.TaintEffectPreferNoSchedule)}, "open"},
		"one has a sandbox": {[]corev1.Node{served, sandboxed}, "open"},
		"two pools":         {[]corev1.Node{served, gpu, gpu, tainted("arm", corev1.TaintEffectNoSchedule)}, "arm,gpu"},
	} {
		if got := ptr.Deref(fencesOf(c.nodes), "open"); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}
