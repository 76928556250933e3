package settings

import (
	"cmp"
	"encoding/json"
	"slices"
)

// Sources is everything that the settings of a pod's containers come from.
type Sources struct {
	Annotations map[string]string
	// Lifecycles holds the spec of each ClusterLifecycle by its name.
	Lifecycles map[string]json.RawMessage
	// Containers names the pod's containers and native sidecars. It is empty while the pod is not known.
	Containers []string
	// Saved returns the settings in the snapshots of a name, each under the name of its container. It may be nil.
	Saved func(snapshot string) []Container
}

// Choice is what the user has chosen for one container.
type Choice struct {
	Request Pod
	// Selected names the pod's containers that are captured and restored. It is empty if only the pod's spec could tell.
	Selected []string
	// Settings are final. They are the defaults for a container that is not selected, or whose own have a mistake.
	// Sound settings stay beside a mistake elsewhere, so that an application which waits for an action still gets it.
	Settings Container
	// Written is Settings before the defaults are filled in.
	Written Container
	// Lifecycle is the spec of the pod's ClusterLifecycle, or "" if it has none.
	Lifecycle string
	// Mistake is nil or an [*Error], which rules out both capture and restore.
	Mistake error
}

// Choose gives the final settings of the container that has this name and these named ports. It has
// no effects, so call it again when the pod or a snapshot arrives late.
func (s Sources) Choose(name string, ports map[string]uint16) Choice {
	request, parseErr := Parse(s.Annotations)
	if parseErr != nil {
		request, _ = Parse(map[string]string{AnnotationContainers: s.Annotations[AnnotationContainers]})
		request.KeepState = KeepsState(s.Annotations)
	}
	saved := s.savedFor(request)
	inherited, lifecycleErr := request.inherit(s.Lifecycles)
	choice := Choice{
		Request:   request,
		Selected:  request.Select(s.Containers, saved),
		Lifecycle: string(s.Lifecycles[request.LifecycleName()]),
	}

	// Saved settings have inherited already. Only a sound lifecycle that the pod names replaces them.
	written := find(request.Containers, name).Over(inherited)
	if len(saved) > 0 && (request.Lifecycle == "" || lifecycleErr != nil) {
		written = find(saved, cmp.Or(request.RestoreFrom.Container, name))
	}
	if len(saved) > 0 && request.Lifecycle == "" {
		lifecycleErr = nil
	}
	if len(choice.Selected) > 0 && !slices.Contains(choice.Selected, name) {
		written = Container{}
	}
	written.Name = name
	choice.Written = written

	final, resolveErr := written.Resolve(ports)
	if resolveErr != nil {
		final = Defaults(name)
	}
	choice.Settings = final
	choice.Mistake = cmp.Or(parseErr, request.checkContainers(s.Containers), lifecycleErr, resolveErr)
	return choice
}

// savedFor returns the saved settings that a pod takes, which it does only if it lists none of its own.
func (s Sources) savedFor(request Pod) []Container {
	source := request.RestoreFrom
	if source == nil || len(request.Containers) > 0 || s.Saved == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Saved(source.Name)), func(saved Container) bool {
		return source.Container != "" && saved.Name != source.Container
	})
}

// Select names the containers that are captured and restored: those that the pod lists, or else those
// of its snapshot, or else the one that `kubectl logs` would pick. present is empty if the pod is not known.
func (p Pod) Select(present []string, saved []Container) []string {
	listed := p.Containers
	if len(listed) == 0 && p.RestoreFrom != nil && p.RestoreFrom.Container == "" {
		listed = saved
	}
	var selected []string
	for _, s := range listed {
		if len(present) == 0 || slices.Contains(present, s.Name) {
			selected = append(selected, s.Name)
		}
	}
	switch {
	case len(selected) > 0 || len(present) == 0:
		return selected
	case slices.Contains(present, p.DefaultContainer):
		return []string{p.DefaultContainer}
	}
	return []string{present[0]}
}

// checkContainers reports settings for a container that the pod is known not to have.
func (p Pod) checkContainers(present []string) error {
	for _, s := range p.Containers {
		if len(present) > 0 && !slices.Contains(present, s.Name) {
			return inContainer(s.Name, invalid("name", "the pod has no such container; %s", suggest(s.Name, present)))
		}
	}
	return nil
}

// inherit reads the pod's ClusterLifecycle alone, so one that a node cannot understand affects no other.
func (p Pod) inherit(lifecycles map[string]json.RawMessage) (Container, error) {
	name := p.LifecycleName()
	spec, exists := lifecycles[name]
	if !exists && name == DefaultLifecycle {
		return Container{}, nil
	}
	if !exists {
		return Container{}, invalid(AnnotationLifecycle,
			"no ClusterLifecycle %q is known here; create it, and check that it is Ready", name)
	}
	inherited, err := ParseLifecycle(string(spec))
	if err != nil {
		return Container{}, invalid(AnnotationLifecycle, "ClusterLifecycle %q cannot be used: %v. "+
			"Its condition Ready says whether it is wrong, or needs a later release on the node", name, err)
	}
	return inherited, nil
}

// find returns empty settings for a container that is not in the list.
func find(list []Container, name string) Container {
	for _, s := range list {
		if s.Name == name {
			return s
		}
	}
	return Container{}
}
