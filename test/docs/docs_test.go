// Package docs_test keeps the README and the pages under docs/ true to the code.
package docs_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

// Every other path here is relative to root.
const root = "../.."

var fence = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(path, root+"/")
	}
	return paths
}

func pages(t *testing.T) []string { return append(glob(t, "docs/*.md"), glob(t, "*.md")...) }

// prose is a page without its code blocks.
func prose(t *testing.T, page string) string { return fence.ReplaceAllString(read(t, page), "") }

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// blocks returns a page's code in one language, less the indentation of a list that it stands in.
func blocks(t *testing.T, page, language string) (found []string) {
	for _, match := range fence.FindAllStringSubmatch(read(t, page), -1) {
		if match[2] == language {
			found = append(found, strings.ReplaceAll("\n"+match[3], "\n"+match[1], "\n")[1:])
		}
	}
	return found
}

// annotationSets returns each mapping in a page's YAML that has a key of Rekindle's.
func annotationSets(t *testing.T, page string) (sets []map[string]string) {
	var walk func(*yaml.Node)
	walk = func(node *yaml.Node) {
		for i, child := range node.Content {
			if node.Kind == yaml.MappingNode && i%2 == 0 && strings.HasPrefix(child.Value, "rekindle.dev/") {
				var set map[string]string
				if err := node.Decode(&set); err != nil {
					t.Errorf("%s: annotations must be strings: %v", page, err)
				}
				sets = append(sets, set)
				return
			}
			walk(child)
		}
	}
	for _, block := range blocks(t, page, "yaml") {
		for text := range strings.SplitSeq(block, "\n---\n") {
			var document yaml.Node
			if err := yaml.Unmarshal([]byte(text), &document); err != nil {
				t.Errorf("%s: %v in:\n%s", page, err, text)
			}
			walk(&document)
		}
	}
	return sets
}

func TestAnnotationsAreValid(t *testing.T) {
	var sets int
	for _, page := range pages(t) {
		for _, annotations := range annotationSets(t, page) {
			sets++
			pod, err := settings.Parse(annotations)
			if err != nil {
				t.Errorf("%s: %v", page, err)
			}
			for _, settings := range pod.Containers {
				if _, err := settings.Resolve(map[string]uint16{"http": 8080}); err != nil {
					t.Errorf("%s: %v", page, err)
				}
			}
		}
	}
	if sets == 0 {
		t.Error("no page sets an annotation")
	}
}

func TestResourcesAreValid(t *testing.T) {
	var manifests []string
	for _, page := range pages(t) {
		manifests = append(manifests, blocks(t, page, "yaml")...)
	}
	kinds := runtime.NewScheme()
	found := 0
	if err := v1alpha1.AddToScheme(kinds); err != nil {
		t.Fatal(err)
	}
	for _, manifest := range manifests {
		if strings.Contains(manifest, "apiVersion: rekindle.dev/") {
			found++
			decoder := serializer.NewCodecFactory(kinds, serializer.EnableStrict).UniversalDeserializer()
			if _, _, err := decoder.Decode([]byte(manifest), nil, nil); err != nil {
				t.Errorf("%v in:\n%s", err, manifest)
			}
		}
	}
	if found == 0 {
		t.Error("no page shows a resource")
	}
}

func TestRecipesShowTheExamplesSettings(t *testing.T) {
	const page = "docs/workloads.md"
	sets := annotationSets(t, page)
	for _, path := range glob(t, "test/workloads/*/*.yaml") {
		chosen := read(t, path)
		if !slices.ContainsFunc(sets, func(set map[string]string) bool { return set[settings.AnnotationContainers] == chosen }) {
			t.Errorf("%s does not show %s as it is", page, path)
		}
	}
}

func TestConfigsLoad(t *testing.T) {
	var configs int
	for _, page := range pages(t) {
		for _, block := range blocks(t, page, "toml") {
			var keys map[string]any
			if err := toml.Unmarshal([]byte(block), &keys); err != nil {
				t.Errorf("%s: %v in:\n%s", page, err, block)
			}
			if _, isContainerds := keys["plugins"]; isContainerds {
				continue
			}
			configs++
			path := filepath.Join(t.TempDir(), "config.toml")
			if err := os.WriteFile(path, []byte(block), 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := config.Load(path); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if configs == 0 {
		t.Error("no page shows a config")
	}
}

// fieldNames returns the names that a tag gives to a struct's fields, at any depth.
func fieldNames(of reflect.Type, tag string) (names []string) {
	switch of.Kind() {
	case reflect.Pointer:
		return fieldNames(of.Elem(), tag)
	case reflect.Struct:
		for field := range of.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get(tag), ",")
			names = append(append(names, name), fieldNames(field.Type, tag)...)
		}
	}
	return names
}

func TestEveryNameIsDocumented(t *testing.T) {
	// Constants cannot be listed at run time, so they are read from the source.
	inSource := func(files, pattern string) (names []string) {
		for _, path := range glob(t, files) {
			// A patch has Kubernetes' fields, and none of ours.
			if !strings.HasSuffix(path, "_test.go") && !strings.HasSuffix(path, "explain/patch.go") {
				names = append(names, captures(pattern, read(t, path))...)
			}
		}
		return names
	}
	const reference = "docs/reference.md"
	reasons := inSource("plugin/api/reason/*.go", `Reason += "(\w+)"`)
	for _, c := range []struct {
		kind, page string
		names      []string
	}{
		{"reason", reference, reasons},
		{"reason", "docs/troubleshooting.md", reasons},
		{"metric", reference, inSource("nri/metrics/*.go", `"(rekindle_\w+)"`)},
		{"condition", reference, inSource("plugin/api/reason/*.go", `Condition\w+ += "(.+)"`)},
		{"listing field", reference, inSource("cmd/rekindle/internal/cli/snapshots.go", `json:"(\w+)`)},
		{"identity field", "docs/workloads.md", inSource("plugin/restore/identity.go", `json:"(\w+)`)},
		{"resource field", "docs/api.md",
			slices.DeleteFunc(inSource("plugin/api/v1alpha1/podsnapshot.go", `json:"(\w+)`), func(name string) bool {
				return slices.Contains([]string{"metadata", "items", "source", "podRef", "uid"}, name)
			})},
		{"command's field", "docs/api.md", inSource("cmd/rekindle/internal/[^c]*/*.go", `json:"(\w+)`)},
		{"config key", reference, fieldNames(reflect.TypeFor[config.Config](), "toml")},
		{"setting", reference, fieldNames(reflect.TypeFor[settings.Container](), "json")},
	} {
		if len(c.names) == 0 {
			t.Errorf("found no %s in the code", c.kind)
		}
		text := prose(t, c.page)
		for _, name := range c.names {
			if !strings.Contains(text, "`"+name+"`") {
				t.Errorf("%s lacks the %s %s", c.page, c.kind, name)
			}
		}
	}
}

// definedTests returns the names of all tests in the repository.
func definedTests(t *testing.T) (names []string) {
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (path == ".git" || path == "bin") {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, "_test.go") {
			names = append(names, captures(`(?m)^func (Test\w+)`, read(t, path))...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

// firstCells returns the first cell of each row of the table under a heading.
func firstCells(t *testing.T, page, heading string) []string {
	_, section, _ := strings.Cut(prose(t, page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, rows, found := strings.Cut(section, "---|\n")
	if !found {
		t.Fatalf("%s has no table under %q", page, heading)
	}
	return captures(`(?m)^\| (.+?) \|`, rows)
}

func TestEveryClaimHasItsTests(t *testing.T) {
	const file = "test/docs/claims.yaml"
	type testsByRow map[string][]string
	var claims map[string]map[string]testsByRow
	if err := yaml.Unmarshal([]byte(read(t, file)), &claims); err != nil {
		t.Fatal(err)
	}
	for _, heading := range captures(`(?m)^## (.+)$`, prose(t, "docs/support.md")) {
		if claims["docs/support.md"][heading] == nil {
			t.Errorf("%s lacks the section %q of docs/support.md", file, heading)
		}
	}
	defined := definedTests(t)
	for page, tables := range claims {
		for heading, listed := range tables {
			rows := firstCells(t, page, heading)
			for _, row := range rows {
				if len(listed[row]) == 0 {
					t.Errorf("%s names no test for this row of %s: %s", file, page, row)
				}
			}
			for row, tests := range listed {
				if !slices.Contains(rows, row) {
					t.Errorf("%s has a row that %s lacks: %s", file, page, row)
				}
				for _, name := range tests {
					if !slices.Contains(defined, name) {
						t.Errorf("%s cites %s, which no package has", file, name)
					}
				}
			}
		}
	}
}

// A test's name tells a user nothing. The pages for contributors may cite one that exists.
func TestOnlyContributorsReadOfTests(t *testing.T) {
	defined := append(definedTests(t), "TestMain")
	for _, page := range pages(t) {
		forContributors := page == "CONTRIBUTING.md" || page == "docs/testing.md"
		for _, name := range captures("`(Test[A-Z]\\w+)`", prose(t, page)) {
			if !forContributors {
				t.Errorf("%s cites %s; say what holds instead", page, name)
			} else if !slices.Contains(defined, name) {
				t.Errorf("%s cites %s, which no package has", page, name)
			}
		}
	}
}

// anchors returns the fragments that lead to a page's headings.
func anchors(t *testing.T, page string) map[string]bool {
	punctuation := regexp.MustCompile(`[^\w -]`)
	found := map[string]bool{}
	for _, heading := range captures(`(?m)^#+ (.+)$`, prose(t, page)) {
		found[strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")] = true
	}
	return found
}

func TestLinksResolve(t *testing.T) {
	for _, page := range pages(t) {
		// A link with a colon leaves the repository.
		for _, link := range captures(`\]\(([^):]+)\)`, prose(t, page)) {
			path, fragment, _ := strings.Cut(link, "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if fragment != "" {
				if known := anchors(t, target); !known[fragment] {
					t.Errorf("%s links to %s, but that page has only %q", page, link, slices.Sorted(maps.Keys(known)))
				}
			}
		}
	}
}
