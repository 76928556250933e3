package exchange

import (
	"reflect"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// A feature is one of these, the path of a setting, or a path with one of that setting's choices.
const (
	// FeatureRequests covers requests and removals.
	FeatureRequests = "requests"
	// FeatureLifecycles covers the lifecycles on the Node.
	FeatureLifecycles = "lifecycles"
	// FeatureCopies covers the copies and the searches on the Node.
	FeatureCopies = "copies"
	// FeatureRevocations covers SnapshotInventories and SnapshotRevocations.
	FeatureRevocations = "revocations"
	// FeatureKeepState covers the annotation of that name, and KeptStates.
	FeatureKeepState = "keepState"
	// FeatureSleep covers the annotations sleep-after and sleep-ignore.
	FeatureSleep = "sleep"
)

// Needs returns the features that a node must have to honour the settings, sorted.
func Needs(base string, settings ...settings.Container) []string {
	features := []string{base}
	for _, s := range settings {
		features = append(features, paths("", reflect.ValueOf(s), false)...)
		if s.Memory != "" {
			features = append(features, "memory="+string(s.Memory))
		}
		if s.GPU != "" {
			features = append(features, "gpu="+string(s.GPU))
		}
		if s.OnRestoreFailure != "" {
			features = append(features, "onRestoreFailure="+string(s.OnRestoreFailure))
		}
		for _, allowance := range s.Allow {
			features = append(features, "allow="+string(allowance))
		}
	}
	slices.Sort(features)
	return slices.Compact(features)
}

func allFeatures() []string {
	features := Needs(FeatureRequests,
		settings.Container{Memory: settings.MemoryAuto, OnRestoreFailure: settings.ColdStart, GPU: settings.GPUClosed},
		settings.Container{Memory: settings.MemoryCopy, OnRestoreFailure: settings.Fail, GPU: settings.GPUCheckpoint},
		settings.Container{Memory: settings.MemoryMap, Allow: settings.Allowances()})
	features = append(features, FeatureLifecycles, FeatureCopies, FeatureRevocations, FeatureKeepState, FeatureSleep)
	features = append(features, paths("", reflect.ValueOf(settings.Container{}), true)...)
	slices.Sort(features)
	return slices.Compact(features)
}

// paths lists the fields that are set, or all of them. It reads the type, so that no setting can be
// added without becoming a feature.
func paths(path string, value reflect.Value, all bool) (found []string) {
	if value.IsZero() && !all {
		return nil
	}
	if value.Kind() == reflect.Pointer && value.IsNil() {
		value = reflect.New(value.Type().Elem())
	}
	value = reflect.Indirect(value)
	if value.Kind() != reflect.Struct {
		return []string{strings.TrimPrefix(path, ".")}
	}
	for field, child := range value.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		found = append(found, paths(path+"."+name, child, all)...)
	}
	return found
}
