package upgrade_test

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

// expectKept fails unless all that a JSON or YAML document had before the upgrade is still there, with the same
// value. The fields that vary need only keep their type. New fields and new items are fine.
func expectKept(t *testing.T, what, before, after string, varying ...string) {
	t.Helper()
	old := decode(t, before)
	items, isList := old.([]any)
	if old == nil || isList && len(items) == 0 {
		t.Errorf("%s: the last release printed nothing to compare with", what)
	}
	for _, loss := range losses("", old, decode(t, after), varying) {
		t.Errorf("%s: %s", what, loss)
	}
}

func losses(path string, old, current any, varying []string) (found []string) {
	if reflect.TypeOf(old) != reflect.TypeOf(current) {
		return []string{fmt.Sprintf("%s was %#v, and is %#v", path, old, current)}
	}
	switch old := old.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(old)) {
			value := current.(map[string]any)[key]
			if slices.Contains(varying, key) && reflect.TypeOf(old[key]) == reflect.TypeOf(value) {
				continue
			}
			found = append(found, losses(path+"."+key, old[key], value, varying)...)
		}
	case []any:
		for i, item := range old {
			found = append(found, lossesOfItem(fmt.Sprintf("%s[%d]", path, i), item, current.([]any), varying)...)
		}
	default:
		if old != current {
			return []string{fmt.Sprintf("%s was %#v, and is %#v", path, old, current)}
		}
	}
	return found
}

// lossesOfItem compares an item with the most similar of the present ones, wherever in the list that is.
func lossesOfItem(path string, old any, current []any, varying []string) []string {
	fewest := []string{fmt.Sprintf("%s was %#v, and is gone", path, old)}
	for i, candidate := range current {
		found := losses(path, old, candidate, varying)
		if i == 0 || len(found) < len(fewest) {
			fewest = found
		}
	}
	return fewest
}

func TestComparisonNoticesEachLoss(t *testing.T) {
	const before = "[{id: a, size: 1, pods: [{name: web}]}]"
	for after, want := range map[string]int{
		"[{id: z}, {id: a, size: 2, pods: [{name: web}], added: true}]": 0,
		"[{id: b, size: 1, pods: [{name: web}]}]":                       1,
		"[{id: a, size: big, pods: [{name: web}]}]":                     1,
		"[{id: a, pods: [{title: web}]}]":                               2,
		"[{id: a, size: 1, pods: []}]":                                  1,
		"{}":                                                            1,
	} {
		found := losses("", decode(t, before), decode(t, after), []string{"size"})
		assert.Equal(t, "losses in "+after, len(found), want)
	}
}

func decode(t *testing.T, document string) (value any) {
	t.Helper()
	assert.Must(t, yaml.Unmarshal([]byte(document), &value))
	return value
}

// expectFields fails unless the output has each field that a piece of the docs names in backquotes. That covers the
// fields which a comparison would miss, because the last release happened not to print them.
func expectFields(t *testing.T, docs, output string, absent ...string) {
	t.Helper()
	for _, match := range regexp.MustCompile("`([a-z][A-Za-z]*)`").FindAllStringSubmatch(docs, -1) {
		field := match[1]
		if !strings.Contains(output, `"`+field+`":`) && !slices.Contains(absent, field) {
			t.Errorf("the documented field %s is not in %s", field, output)
		}
	}
}

// item returns what api.md says of one kind of item in the commands' JSON.
func (r release) item(t *testing.T, name string) string {
	t.Helper()
	for _, row := range r.table(t, "api.md", "Item") {
		if row[0] == name {
			return row[1]
		}
	}
	t.Fatalf("the last release's api.md has no item %s", name)
	return ""
}
