package store

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

func TestParcelCheck(t *testing.T) {
	expect := func(name string, want reason.Reason, change func(*Parcel)) {
		t.Helper()
		p := Parcel{ID: "0123456789abcdef", Namespace: namespace, Manifest: manifest("web", "", 0), Files: []File{{pagesFile, 1}}}
		p.Manifest.Version = FormatVersion
		if change(&p); reasonOf(p.Check()) != want {
			t.Errorf("%q: got %v, want %q", name, p.Check(), want)
		}
	}
	add := func(name string, size int64) func(*Parcel) {
		return func(p *Parcel) { p.Files = append(p.Files, File{name, size}) }
	}
	fill := func(count int) func(*Parcel) {
		return func(p *Parcel) {
			for len(p.Files) < count {
				add(fmt.Sprintf("checkpoint/core-%d.img", len(p.Files)), 0)(p)
			}
		}
	}
	const damaged = reason.SnapshotDamaged
	for _, tc := range []struct {
		name   string
		want   reason.Reason
		change func(*Parcel)
	}{
		{"newer, whatever else it has", reason.SnapshotTooNew, func(p *Parcel) { *p = Parcel{Manifest: Manifest{Version: FormatVersion + 1}} }},
		{"no version", damaged, func(p *Parcel) { p.Manifest.Version = 0 }},
		{"no files", damaged, func(p *Parcel) { p.Files, p.Manifest.PageFiles = nil, nil }},
		{"the most files", "", fill(maxParcelFiles)},
		{"too many files", damaged, fill(maxParcelFiles + 1)},
		{"the most bytes", "", add(mmFile, maxParcelBytes-1)},
		{"too many bytes together", damaged, add(mmFile, maxParcelBytes)},
		{"a sum that overflows", damaged, add(mmFile, math.MaxInt64)},
		{"a negative size", damaged, add(mmFile, -1)},
		{"maps a missing file", damaged, func(p *Parcel) { p.Manifest.PageFiles = []string{"pages-2.img"} }},
		{"maps a file elsewhere", damaged, func(p *Parcel) { add("spec.json", 1)(p); p.Manifest.PageFiles = []string{"../spec.json"} }},
	} {
		expect(tc.name, tc.want, tc.change)
	}
	for _, name := range []string{"checkpoint/tmpfs-dev-52.tar.gz.img", "mapped/mm-1.img", "rootfs-diff.tar", "volume-12.tar", "spec.json", "dump.log", "stats-dump"} {
		expect(name, "", add(name, 0))
	}
	for _, name := range []string{
		pagesFile, manifestFile, contentsFile, healthFile, "", "/spec.json", "../spec.json", "./spec.json", "spec.json\n", "volume--1.tar",
		"checkpoint", "checkpoint/", "checkpoint/..", "checkpoint/a/b", "checkpoint/a/../../x", "checkpoint/a\x00", "mapped/" + strings.Repeat("a", 256),
	} {
		expect(name, damaged, add(name, 0))
	}
	for _, id := range []string{"", "0123456789abcde", "0123456789abcdef0", "0123456789ABCDEF", "../../0123456789"} {
		expect(id, damaged, func(p *Parcel) { p.ID = id })
	}
	for _, name := range []string{"", ".", "..", "../shop", "/shop", "shop/", "a/b"} {
		expect(name, damaged, func(p *Parcel) { p.Namespace = name })
	}
}
