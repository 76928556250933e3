package doctor

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/install/internal/host"
)

// checkGPU only warns, because a pod that cannot be served starts cold. It takes nil for a containerd that does not run.
func checkGPU(ctx context.Context, containerd *host.Containerd) Check {
	driver := gpu.ThisNode.Driver()
	if driver == "" || containerd == nil {
		return Skipped.Because("it takes NVIDIA's driver, and a running containerd")
	}
	cdi, err := containerd.CDI(ctx)
	if err != nil {
		return Skipped.Because("containerd does not tell whether CDI is on: %v", err)
	}
	_, helperErr := gpu.Helper()
	return judgeGPU(driver, len(gpu.ThisNode.Cards()), cdi, helperErr)
}

func judgeGPU(driver gpu.Version, cards int, cdi host.CDI, helperErr error) Check {
	switch {
	case cdi.Enabled != nil && !*cdi.Enabled:
		return Warning.Because("containerd has CDI off, so pods with a GPU start cold").WithFix("set enable_cdi = true in its config")
	case !slices.ContainsFunc(cdi.SpecDirs, hasNVIDIASpec):
		return Warning.Because("no CDI spec of NVIDIA's is in %q, and a pod that gets its GPU without one starts cold", cdi.SpecDirs).
			WithFix("set deviceListStrategy: cdi-cri in NVIDIA's device plugin, or cdi.enabled in its GPU Operator")
	case !driver.AtLeast(gpu.LeastDriver):
		return Warning.Because("driver %s serves gpu: Closed, and cannot save a GPU's state", driver).
			WithFix("upgrade to %d for gpu: Checkpoint", gpu.MovingDriver)
	case helperErr != nil:
		return Warning.Because("gpu: Checkpoint is refused, because %s is missing", gpu.HelperName).
			WithFix("install from the bundle, or `go install` all of the commands")
	case !driver.AtLeast(gpu.MovingDriver):
		return Warning.Because("with driver %s, gpu: Checkpoint needs a snapshot for each GPU", driver).
			WithFix("upgrade to %d", gpu.MovingDriver)
	}
	return Pass.Because("driver %s and %d GPUs, through CDI", driver, cards)
}

func hasNVIDIASpec(dir string) bool {
	specs, _ := os.ReadDir(dir) // it need not exist
	return slices.ContainsFunc(specs, func(spec os.DirEntry) bool {
		content, _ := os.ReadFile(filepath.Join(dir, spec.Name())) // containerd cannot use one that cannot be read
		return bytes.Contains(content, []byte("nvidia.com/"))
	})
}
