package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/install/internal/host"
)

func TestJudgeGPU(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "nvidia.yaml"), []byte("kind: nvidia.com/gpu"), 0o600); err != nil {
		t.Fatal(err)
	}
	on := host.CDI{SpecDirs: []string{"/nowhere", dir}}
	for _, c := range []struct {
		driver gpu.Version
		cdi    host.CDI
		helper error
		status Status
		says   string
	}{
		{"580.65.06", on, nil, Pass, "driver 580.65.06 and 2 GPUs"},
		{"580.65.06", host.CDI{Enabled: new(false), SpecDirs: on.SpecDirs}, nil, Warning, "enable_cdi"},
		{"580.65.06", host.CDI{SpecDirs: []string{t.TempDir()}}, nil, Warning, "cdi-cri"},
		{"580.65.06", on, os.ErrNotExist, Warning, "rekindle-cuda is missing"},
		{"570.86.10", on, nil, Warning, "a snapshot for each GPU"},
		{"535.54.03", on, nil, Warning, "serves gpu: Closed"},
	} {
		got := judgeGPU(c.driver, 2, c.cdi, c.helper)
		if got.Status != c.status || !strings.Contains(got.Message+got.Fix, c.says) {
			t.Errorf("got %+v, want %s with %q", got, c.status, c.says)
		}
	}
}
