package containerd

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/install/internal/tomledit"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

const (
	// Handler is the name of Rekindle's runtime handler.
	Handler = "rekindle"
	// RuncType is the type of the handlers that it can stand in for.
	RuncType = "io.containerd.runc.v2"

	defaultKey     = "default_runtime_name"
	binaryKey      = "BinaryName"
	annotationsKey = "pod_annotations"
)

// Option finds one of a handler's options, whose keys containerd takes in any case.
func Option[T any](options table, name string) (value T) {
	for key := range options {
		if strings.EqualFold(key, name) {
			value = tomledit.Get[T](options, key)
		}
	}
	return value
}

// BinaryOf returns the runtime in a handler's options.
func BinaryOf(options table) string { return Option[string](options, binaryKey) }

// WithoutBinary returns the rest of a handler's options.
func WithoutBinary(options table) tomledit.Table {
	rest := tomledit.Merge(options)
	maps.DeleteFunc(rest, func(key string, _ any) bool { return strings.EqualFold(key, binaryKey) })
	return rest
}

// IsRuntime reports whether a path is that of Rekindle's runtime, however it was installed.
func IsRuntime(path string) bool { return filepath.Base(path) == "rekindle-runtime" }

func optionsOf(handler table) table { return tomledit.Get[table](handler, "options") }

// base returns the handler to inherit from: the default one, or runc where that is of another kind.
func (r reading) base(toBeDefault bool) (table, error) {
	isRunc := func(name string) bool {
		return cmp.Or(tomledit.Get[string](r.handler(name), "runtime_type"), RuncType) == RuncType
	}
	name := r.defaultName()
	switch {
	case isRunc(name):
		return r.handler(name), nil
	case toBeDefault:
		return nil, fmt.Errorf("the default handler %q is not of the type %s, and its pods would lose their isolation; "+
			"leave out --default-runtime", name, RuncType)
	case !isRunc("runc"):
		return nil, fmt.Errorf("neither the default handler nor runc has runtime_type = %q; give one of them that type", RuncType)
	}
	return r.handler("runc"), nil
}

// wanted returns the base handler with Rekindle's runtime in it.
func (r reading) wanted(w Wanted) (table, error) {
	base, err := r.base(w.Default)
	handler := tomledit.Merge(base, table{"runtime_type": RuncType})
	handler[annotationsKey] = withOwnAnnotations(tomledit.Get[[]any](base, annotationsKey))
	handler["options"] = tomledit.Merge(WithoutBinary(optionsOf(base)), table{binaryKey: w.Binary})
	return handler, err
}

// withOwnAnnotations adds those by which the runtime tells, without the daemon, that a pod keeps its state.
func withOwnAnnotations(passed []any) []any {
	for _, key := range []any{settings.AnnotationKeepState, settings.AnnotationSnapshot} {
		if !slices.Contains(passed, key) {
			passed = append(slices.Clip(passed), key)
		}
	}
	return passed
}
