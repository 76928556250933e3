package store

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

func TestDescriptorCheck(t *testing.T) {
	expect := func(name string, want reason.Reason, change func(*snapshot.Descriptor)) {
		t.Helper()
		p := snapshot.Descriptor{
			ID: "0123456789abcdef", Namespace: namespace, Manifest: manifest("web", "", 0),
			Files: []snapshot.File{{Name: pagesFile, Size: 1}},
		}
		p.Manifest.Version = snapshot.FormatVersion
		if change(&p); reasonOf(p.Check()) != want {
			t.Errorf("%q: got %v, want %q", name, p.Check(), want)
		}
	}
	add := func(name string, size int64) func(*snapshot.Descriptor) {
		return func(p *snapshot.Descriptor) { p.Files = append(p.Files, snapshot.File{Name: name, Size: size}) }
	}
	fill := func(count int) func(*snapshot.Descriptor) {
		return func(p *snapshot.Descriptor) {
			for len(p.Files) < count {
				add(fmt.Sprintf("checkpoint/core-%d.img", len(p.Files)), 0)(p)
			}
		}
	}
	const damaged = reason.SnapshotDamaged
	for _, tc := range []struct {
		name   string
		want   reason.Reason
		change func(*snapshot.Descriptor)
	}{
		{"newer, whatever else it has", reason.SnapshotTooNew, func(p *snapshot.Descriptor) {
			*p = snapshot.Descriptor{Manifest: snapshot.Manifest{Version: snapshot.FormatVersion + 1}}
		}},
		{"no version", damaged, func(p *snapshot.Descriptor) { p.Manifest.Version = 0 }},
		{"no files", damaged, func(p *snapshot.Descriptor) { p.Files, p.Manifest.PageFiles = nil, nil }},
		{"the most files", "", fill(50_000)},
		{"too many files", damaged, fill(50_000 + 1)},
		{"the most bytes", "", add(mmFile, (256<<30)-1)},
		{"too many bytes together", damaged, add(mmFile, (256 << 30))},
		{"a sum that overflows", damaged, add(mmFile, math.MaxInt64)},
		{"a negative size", damaged, add(mmFile, -1)},
		{"maps a missing file", damaged, func(p *snapshot.Descriptor) { p.Manifest.PageFiles = []string{"pages-2.img"} }},
		{"maps a file elsewhere", damaged, func(p *snapshot.Descriptor) {
			add("spec.json", 1)(p)
			p.Manifest.PageFiles = []string{"../spec.json"}
		}},
	} {
		expect(tc.name, tc.want, tc.change)
	}
	for _, name := range []string{
		"checkpoint/tmpfs-dev-52.tar.gz.img", "mapped/mm-1.img", "rootfs-diff.tar", "volume-12.tar", "spec.json",
		"dump.log", "stats-dump",
	} {
		expect(name, "", add(name, 0))
	}
	for _, name := range []string{
		pagesFile, manifestFile, contentsFile, healthFile, "", "/spec.json", "../spec.json", "./spec.json",
		"spec.json\n", "volume--1.tar",
		"checkpoint", "checkpoint/", "checkpoint/..", "checkpoint/a/b", "checkpoint/a/../../x", "checkpoint/a\x00",
		"mapped/" + strings.Repeat("a", 256),
	} {
		expect(name, damaged, add(name, 0))
	}
	for _, id := range []string{"", "0123456789abcde", "0123456789abcdef0", "0123456789ABCDEF", "../../0123456789"} {
		expect(id, damaged, func(p *snapshot.Descriptor) { p.ID = id })
	}
	for _, name := range []string{"", ".", "..", "../shop", "/shop", "shop/", "a/b"} {
		expect(name, damaged, func(p *snapshot.Descriptor) { p.Namespace = name })
	}
}
