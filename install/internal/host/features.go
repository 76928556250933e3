package host

import (
	"context"
	"encoding/json"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// criConfig decodes the settings that containerd's CRI plugin runs with.
func criConfig[T any](ctx context.Context, c *Containerd) (config T, _ error) {
	response, err := c.runtime.Status(ctx, &runtimeapi.StatusRequest{Verbose: true})
	if err != nil {
		return config, err
	}
	err = json.Unmarshal([]byte(response.GetInfo()["config"]), &config)
	return config, err
}

// EnablesSELinux reports whether containerd is set to label its containers.
func (c *Containerd) EnablesSELinux(ctx context.Context) (bool, error) {
	config, err := criConfig[struct{ EnableSELinux bool }](ctx, c)
	return config.EnableSELinux, err
}

// CDI is how containerd is set to give devices to containers.
type CDI struct {
	// Enabled is nil in a release that has it always on.
	Enabled  *bool    `json:"enableCDI"`
	SpecDirs []string `json:"cdiSpecDirs"`
}

// CDI asks containerd.
func (c *Containerd) CDI(ctx context.Context) (CDI, error) { return criConfig[CDI](ctx, c) }
