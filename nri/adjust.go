package nri

import (
	"errors"
	"path"
	"slices"

	"github.com/containerd/nri/pkg/api"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// adjust makes the sources of Rekindle's mounts, and returns the changes to the container.
func (d *daemon) adjust(p record.Plan, container *api.Container) (*api.ContainerAdjustment, error) {
	adjustment := &api.ContainerAdjustment{}
	free := func(destination string) bool {
		return !slices.ContainsFunc(container.GetMounts(), func(m *api.Mount) bool { return path.Clean(m.GetDestination()) == destination })
	}
	bind := func(source, destination, mode string) {
		adjustment.AddMount(&api.Mount{Source: source, Destination: destination, Type: "bind", Options: []string{"rbind", "rprivate", "nosuid", "nodev", mode}})
	}
	if dir := d.state.Container(p.ContainerID); free(settings.ControlDir) {
		if err := dir.MountControlDir(); err != nil {
			return nil, err
		}
		bind(dir.ControlDir(), settings.ControlDir, "rw")
	}
	if p.Refusal != nil || !p.Prepared() {
		return adjustment, nil
	}

	checkout := d.store.Checkout(p.ContainerID)
	if !free(settings.PagesMountPoint) {
		return adjustment, errors.New("the pod mounts a volume at " + settings.PagesMountPoint + ", which Rekindle needs; mount it elsewhere")
	}
	if err := checkout.Create(); err != nil {
		return adjustment, err
	}
	bind(checkout.PagesDir(), settings.PagesMountPoint, "ro")

	env := fingerprint.Variables(container.GetEnv())
	for name, value := range p.Settings.Env(env) {
		if _, ok := env[name]; ok {
			adjustment.RemoveEnv(name) // or NRI fails the container if another plugin set it
		}
		adjustment.AddEnv(name, value)
	}
	return adjustment, nil
}
