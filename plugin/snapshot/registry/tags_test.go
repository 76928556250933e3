package registry

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// validTag is the distribution specification's grammar.
var validTag = regexp.MustCompile(`^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}$`)

func TestTags(t *testing.T) {
	kinds := map[string]snapshot.Manifest{
		"automatic": {}, "hinted": {Hint: "x"}, "named": {Name: "x", Hint: "x"}, "owned": {Name: "x", Request: "x"},
	}
	const all, unnamed = "automatic hinted named owned", "automatic hinted"
	for _, tc := range []struct {
		name string
		// moves lists the kinds whose own tag changes.
		moves  string
		change func(*snapshot.Descriptor)
	}{
		{"namespace", all, func(p *snapshot.Descriptor) { p.Namespace = strings.Repeat("é/ ", 100) }},
		{"container", all, func(p *snapshot.Descriptor) { p.Manifest.Container = "proxy" }},
		{"name", "automatic hinted named", func(p *snapshot.Descriptor) { p.Manifest.Name = "y" }},
		{"PodSnapshot", all, func(p *snapshot.Descriptor) { p.Manifest.Request = "y" }},
		{"fingerprint", unnamed, func(p *snapshot.Descriptor) {
			p.Manifest.Fingerprint = fingerprint.Fingerprint{"image": {Digest: "2"}}
		}},
		{"architecture", unnamed, func(p *snapshot.Descriptor) { p.Manifest.Node.Architecture = "arm64" }},
		{"CPU features", unnamed, func(p *snapshot.Descriptor) { p.Manifest.Node.CPUFeatures = []string{"avx512f"} }},
		{"kernel", unnamed, func(p *snapshot.Descriptor) { p.Manifest.Node.Kernel = "6.12.0" }},
		{"CRIU", unnamed, func(p *snapshot.Descriptor) { p.Manifest.Node.CRIU = "4.2" }},
		{"patch releases", "", func(p *snapshot.Descriptor) {
			p.Manifest.Node.Kernel, p.Manifest.Node.CRIU = "6.8.9-aws", "4.1.1"
		}},
		{"another capture", "", func(p *snapshot.Descriptor) { p.ID, p.Manifest.Pod, p.Manifest.Hint = "other", "other", "other" }},
	} {
		for kind, m := range kinds {
			m.Container, m.Fingerprint = "main", fingerprint.Fingerprint{"image": {Digest: "1"}}
			m.Node = fingerprint.Node{Architecture: "amd64", Kernel: "6.8.0", CRIU: "4.1"}
			p := snapshot.Descriptor{Namespace: "shop", Manifest: m}
			before := tagsOf(p)
			tc.change(&p)
			after := tagsOf(p)
			if moved := before[0] != after[0]; moved != strings.Contains(tc.moves, kind) {
				t.Errorf("%s, %s: the tag goes from %s to %s", tc.name, kind, before[0], after[0])
			}
			if slices.ContainsFunc(after, func(tag string) bool { return !validTag.MatchString(tag) }) {
				t.Errorf("%s, %s: %q are not all valid", tc.name, kind, after)
			}
		}
	}
}

func TestSubjectsFindOnlyTheirOwn(t *testing.T) {
	subjects := []Subject{
		ByName("a", "bc"), ByName("ab", "c"), ByOwner("a", "bc"), ByKey("a", "bc"), ByHint("a", "bc"), ByHint("b", "bc"),
	}
	for i, s := range subjects {
		for j, other := range subjects {
			if tag := s.Tag("main", fingerprint.Node{}); strings.HasPrefix(tag, string(other)) != (i == j) {
				t.Errorf("subject %d has the tag %s, and subject %d is %s", i, tag, j, other)
			}
		}
	}
	m := snapshot.Manifest{Hint: "hash"}
	got := subjectsOf(snapshot.Descriptor{Namespace: "a", Manifest: m})
	if !slices.Equal(got, []Subject{ByKey("a", m.Key()), ByHint("a", "hash")}) {
		t.Errorf("an automatic snapshot is found by %q", got)
	}
}
