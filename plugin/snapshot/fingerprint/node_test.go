package fingerprint

import (
	"slices"
	"testing"
)

func TestLacks(t *testing.T) {
	features := []string{"avx", "avx2"}
	source := Node{CPUFeatures: features, Kernel: "6.9.5-generic", CRIU: "4.1.1"}
	for _, tc := range []struct {
		name string
		node Node
		want []string
	}{
		{"the same", source, nil},
		{"newer", Node{CPUFeatures: []string{"aes", "avx", "avx2"}, Kernel: "6.10.0", CRIU: "5.0"}, nil},
		{"older patch releases", Node{CPUFeatures: features, Kernel: "6.9.1", CRIU: "4.1"}, nil},
		{"an unknown CRIU", Node{CPUFeatures: features, Kernel: "6.9"}, nil},
		{
			"older", Node{CPUFeatures: features[:1], Kernel: "5.15.0", CRIU: "3.19"},
			[]string{"CPU feature avx2", "kernel version", "CRIU version"},
		},
	} {
		if got := tc.node.Lacks(source); !slices.Equal(got, tc.want) {
			t.Errorf("%s: lacks %q, want %q", tc.name, []string(got), tc.want)
		}
	}
}

func TestThisNodeFitsItself(t *testing.T) {
	node, err := ReadNode("4.1")
	if err != nil || node.CPUs == 0 || len(node.CPUFeatures) == 0 || len(node.Lacks(node)) > 0 {
		t.Errorf("ReadNode() = %+v, %v, which lacks: %v", node, err, node.Lacks(node))
	}
}
