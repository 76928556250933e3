// Package settings reads what users write: the rekindle.dev annotations of a pod, and the settings
// of each container in them. It takes any spelling whose meaning is clear, and answers everything
// else with an [*Error] that names the container, the field and the fix.
// [Sources.Choose] gives a container's final settings, to the daemon and the command line alike.
package settings

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// The annotations that users write on a pod.
const (
	AnnotationSnapshot    = annotationPrefix + "snapshot"
	AnnotationContainers  = annotationPrefix + "containers"
	AnnotationCheckpoint  = annotationPrefix + "checkpoint"
	AnnotationRestoreFrom = annotationPrefix + "restore-from"
	AnnotationLifecycle   = annotationPrefix + "lifecycle"
	AnnotationRevision    = annotationPrefix + "revision"
	AnnotationKeepState   = annotationPrefix + "keep-state"
	AnnotationSleepAfter  = annotationPrefix + "sleep-after"
	AnnotationSleepIgnore = annotationPrefix + "sleep-ignore"
)

// AnnotationRestartedAt is what `kubectl rollout restart` changes.
const AnnotationRestartedAt = "kubectl.kubernetes.io/restartedAt"

const (
	annotationPrefix           = "rekindle.dev/"
	annotationDefaultContainer = "kubectl.kubernetes.io/default-container"
)

// Mode says when a pod's containers are captured and restored.
type Mode string

const (
	// ModeAuto restores a matching snapshot, or else starts cold and captures.
	ModeAuto Mode = "auto"
	// ModeManual captures and restores only on request.
	ModeManual Mode = "manual"
	// ModeNever keeps a pod out, whatever else it or its namespace says.
	ModeNever Mode = "never"
)

// Pod is what a pod's annotations ask for.
type Pod struct {
	Mode Mode `json:"mode"`
	// Checkpoint is the name to capture under, if a capture is requested.
	Checkpoint  string  `json:"checkpoint,omitempty"`
	RestoreFrom *Source `json:"restoreFrom,omitempty"`
	// Lifecycle names a ClusterLifecycle. It is empty for the default one.
	Lifecycle string `json:"lifecycle,omitempty"`
	Revision  string `json:"revision,omitempty"`
	// KeepState has the pod saved when it is stopped, for its successor.
	KeepState bool `json:"keepState,omitempty"`
	// Sleep is read from the pod as it is now, and so is not on record.
	Sleep Sleep `json:"-"`
	// RestartedAt and DefaultContainer are kubectl's annotations of those names.
	RestartedAt      string `json:"restartedAt,omitempty"`
	DefaultContainer string `json:"defaultContainer,omitempty"`
	// Containers holds the settings as written, with no defaults. It is empty if none are listed.
	Containers []Container `json:"containers,omitempty"`
}

// Source is a named snapshot to restore.
type Source struct {
	Name string `json:"name"`
	// Container is the container's name in the snapshot, where that differs from its name here.
	Container string `json:"container,omitempty"`
}

func optInAnnotations() []string {
	return []string{
		AnnotationSnapshot, AnnotationContainers, AnnotationCheckpoint, AnnotationRestoreFrom, AnnotationLifecycle,
		AnnotationKeepState, AnnotationSleepAfter, AnnotationSleepIgnore,
	}
}

// OptedIn reports whether a pod asks for Rekindle, however well or badly. An unknown key counts,
// so that the pod's owner hears of the mistake.
func OptedIn(annotations map[string]string) bool {
	if OptedOut(annotations) {
		return false
	}
	for key := range annotations {
		if isOurs(key) && key != AnnotationRevision && key != AnnotationKeepState {
			return true
		}
	}
	return KeepsState(annotations)
}

// KeepsState is also true of a value that is a mistake, so that a typing error starts no pod past the state that waits for it.
func KeepsState(annotations map[string]string) bool {
	value, set := annotations[AnnotationKeepState]
	return set && !slices.Contains([]string{"false", "no", "off"}, fold(value)) && !OptedOut(annotations)
}

// OptedOut reports whether annotations or labels keep a pod out.
func OptedOut(annotations map[string]string) bool {
	value := fold(annotations[AnnotationSnapshot])
	return value == string(ModeNever) || value == "off"
}

func isOurs(key string) bool { return strings.HasPrefix(strings.ToLower(key), annotationPrefix) }

// Misplaced reports whether an object that is no pod has annotations that belong on one.
func Misplaced(annotations map[string]string) bool {
	return slices.ContainsFunc(optInAnnotations(), func(key string) bool {
		_, ok := annotations[key]
		return ok
	})
}

// Parse reads and checks a pod's annotations. The error is an [*Error].
func Parse(annotations map[string]string) (Pod, error) {
	pod := Pod{
		RestartedAt:      annotations[AnnotationRestartedAt],
		DefaultContainer: annotations[annotationDefaultContainer],
		KeepState:        KeepsState(annotations),
	}
	// Sorted, so that a pod with several mistakes is told of the same one each time.
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if isOurs(key) {
			if err := pod.set(key, annotations[key]); err != nil {
				return Pod{}, err
			}
		}
	}
	if pod.Mode == "" {
		pod.Mode = ModeAuto
		onlySleeps := asksOfSleep(annotations) && len(pod.Containers) == 0 && pod.Lifecycle == ""
		if pod.Checkpoint != "" || pod.RestoreFrom != nil || pod.KeepState || onlySleeps {
			pod.Mode = ModeManual
		}
	}
	return pod, nil
}

func (p *Pod) set(key, value string) (err error) {
	trimmed := strings.TrimSpace(value)
	switch key {
	case AnnotationSnapshot:
		p.Mode, err = oneOf(key, value, ModeAuto, ModeManual, ModeNever)
		if OptedOut(map[string]string{key: value}) {
			p.Mode, err = ModeNever, nil
		}
	case AnnotationContainers:
		p.Containers, err = parseContainers(value)
	case AnnotationCheckpoint:
		p.Checkpoint = trimmed
		err = checkObjectName(key, trimmed)
	case AnnotationRestoreFrom:
		p.RestoreFrom, err = parseSource(trimmed)
	case AnnotationLifecycle:
		p.Lifecycle = trimmed
		err = checkObjectName(key, trimmed)
	case AnnotationRevision:
		p.Revision = value
	case AnnotationKeepState:
		if !slices.Contains([]string{"yes", "on", "no", "off"}, fold(value)) {
			_, err = oneOf(key, value, "true", "false")
		}
	case AnnotationSleepAfter:
		p.Sleep.After, err = parseSleepAfter(value)
	case AnnotationSleepIgnore:
		p.Sleep.Ignore, err = parseCallers(value)
	default:
		err = unknownAnnotation(key)
	}
	return err
}

func unknownAnnotation(key string) error {
	known := append(optInAnnotations(), AnnotationRevision)
	for i := range known {
		known[i] = strings.TrimPrefix(known[i], annotationPrefix)
	}
	_, name, _ := strings.Cut(key, "/")
	if meant, ok := closest(name, known); ok {
		return invalid("", "unknown annotation %.96q; did you mean %q?", key, annotationPrefix+meant)
	}
	return invalid("", "unknown annotation %.96q; after %s use one of: %s", key, annotationPrefix, strings.Join(known, ", "))
}

func parseSource(value string) (*Source, error) {
	name, container, hasContainer := strings.Cut(value, "/")
	err := checkObjectName(AnnotationRestoreFrom, name)
	if err == nil && hasContainer {
		err = checkContainerName(AnnotationRestoreFrom, container)
	}
	return &Source{Name: name, Container: container}, err
}

// LifecycleName names the ClusterLifecycle that applies to the pod.
func (p Pod) LifecycleName() string { return cmp.Or(p.Lifecycle, DefaultLifecycle) }

// Undecided reports whether the pod leaves it to each request to say which containers are captured.
func (p Pod) Undecided() bool {
	return p.Mode == ModeManual && len(p.Containers) == 0 && p.Checkpoint == "" && p.RestoreFrom == nil
}
