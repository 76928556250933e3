package v1alpha1

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
)

// jsonPaths lists a type's fields at any depth.
func jsonPaths(prefix string, of reflect.Type) (paths []string) {
	if of.Kind() == reflect.Pointer {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct || of.Name() == "IntOrString" {
		return []string{prefix}
	}
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		paths = append(paths, jsonPaths(strings.Trim(prefix+"."+name, "."), field.Type)...)
	}
	return slices.Sorted(slices.Values(paths))
}

func TestResourcesHaveTheAnnotationsSettings(t *testing.T) {
	got, want := jsonPaths("", reflect.TypeFor[ContainerSettings]()), jsonPaths("", reflect.TypeFor[settings.Container]())
	if !slices.Equal(got, want) {
		t.Errorf("the resources have\n%q\nand the annotation has\n%q", got, want)
	}
}

func TestEmptyPerPodEnvSurvives(t *testing.T) {
	if got := string(Settings{PerPodEnv: []string{}}.JSON()) + string(Settings{}.JSON()); got != `{"perPodEnv":[]}{}` {
		t.Errorf("got %s", got)
	}
}
