package containerd

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/install/internal/change"
	"github.com/rekindle-dev/rekindle/install/internal/tomledit"
)

// The plugins whose sections matter. Config version 3 moved the runtimes from the first to the second.
const (
	oldCRI    = "io.containerd.grpc.v1.cri"
	newCRI    = "io.containerd.cri.v1.runtime"
	nriPlugin = "io.containerd.nri.v1.nri"
)

const (
	newestVersion = 4
	maxFiles      = 256
)

type table = tomledit.Table

type file struct {
	path   string
	values table
}

func (f file) version() int64              { return tomledit.Get[int64](f.values, "version") }
func (f file) section(plugin string) table { return tomledit.Get[table](f.values, "plugins", plugin) }
func (f file) cri(plugin string) table     { return tomledit.Get[table](f.values, criKey(plugin)...) }

// imports returns absolute paths and patterns.
func (f file) imports() []string {
	imports := tomledit.Strings(f.values, "imports")
	for i, path := range imports {
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(f.path), path)
		}
		imports[i] = filepath.Clean(path)
	}
	return imports
}

// files are a config and all that it imports, in the order in which containerd loads them.
type files []file

func load(e *change.Editor, root string) (loaded files, err error) {
	for pending := []string{root}; len(pending) > 0; pending = pending[1:] {
		if slices.ContainsFunc(loaded, func(f file) bool { return f.path == pending[0] }) {
			continue
		}
		if len(loaded) == maxFiles {
			return nil, fmt.Errorf("%s imports over %d files; check its imports", root, maxFiles)
		}
		doc, err := e.Open(pending[0])
		if err != nil {
			return nil, err
		}
		f := file{pending[0], doc.Values}
		loaded = append(loaded, f)
		for _, path := range f.imports() {
			matches := []string{path}
			if strings.Contains(path, "*") {
				if matches, err = e.Glob(path); err != nil {
					return nil, fmt.Errorf("%s imports %s: %w; correct it", f.path, path, err)
				}
			} else if !e.Exists(path) {
				return nil, fmt.Errorf("%s imports %s, without which containerd does not start; "+
					"add that file, or remove the import", f.path, path)
			}
			pending = append(pending, matches...)
		}
	}
	return loaded, nil
}

// check refuses what containerd would not serve Kubernetes with, and what this package cannot read.
func (fs files) check() error {
	root := fs[0]
	isShortName := func(plugin string) bool { return !strings.HasPrefix(plugin, "io.containerd.") }
	for _, f := range fs {
		disabled := tomledit.Strings(f.values, "disabled_plugins")
		plugins := slices.Collect(maps.Keys(tomledit.Get[table](f.values, "plugins")))
		plugins = slices.Concat(plugins, disabled, tomledit.Strings(f.values, "required_plugins"))
		switch {
		case slices.ContainsFunc(disabled, func(name string) bool { return name == "cri" || name == oldCRI || name == newCRI }):
			return fmt.Errorf("%s turns off CRI, which Kubernetes needs; remove it from disabled_plugins", f.path)
		case f.version() > newestVersion, f.version() <= 0 && f.values["version"] != nil:
			return fmt.Errorf("%s has version %#v, and this release knows the numbers 2 to %d; correct it, or upgrade Rekindle",
				f.path, f.values["version"], newestVersion)
		case root.version() == 1, slices.ContainsFunc(plugins, isShortName):
			return fmt.Errorf("%s is in config version 1; convert it with `containerd config migrate`", f.path)
		case root.version() == 0 && len(plugins)+len(f.imports()) > 0:
			return fmt.Errorf("%s has no version, so releases of containerd disagree on what it means; "+
				"add version = 2 or 3 at its top", root.path)
		case f.version() > root.version():
			return fmt.Errorf("%s has a later version than %s, which imports it; give both the same", f.path, root.path)
		}
	}
	return nil
}

func (fs files) with(plugin string) files {
	return slices.DeleteFunc(slices.Clone(fs), func(f file) bool { return f.section(plugin) == nil })
}

// lastWith returns the last file that has a plugin's section, or else the root.
func (fs files) lastWith(plugin string) file {
	having := slices.Concat(fs[:1], fs.with(plugin))
	return having[len(having)-1]
}

// A reading is what some releases of containerd make of the files.
type reading struct {
	// cri is the table that holds default_runtime_name and runtimes.
	cri, nri   table
	nriDefault bool
}

// readings returns one for each way in which a release may read the files. The first is the newest's.
func (fs files) readings() []reading {
	// The newest migrate each file before they merge them all.
	newest, unmigrated := reading{nriDefault: true}, reading{nriDefault: true}
	for _, f := range fs {
		migrated := table{}
		if f.version() < newestVersion {
			maps.Copy(migrated, f.cri(oldCRI))
		}
		maps.Copy(migrated, f.cri(newCRI))
		newest.cri = tomledit.Merge(newest.cri, migrated)
		unmigrated.cri = tomledit.Merge(unmigrated.cri, f.cri(newCRI))
		newest.nri = tomledit.Merge(newest.nri, f.section(nriPlugin))
	}
	unmigrated.nri = newest.nri
	switch fs[0].version() {
	case newestVersion:
		return []reading{newest}
	case 3:
		return []reading{newest, unmigrated} // 2.0 and 2.1 migrate only under an older root
	}
	// 1.7 takes each plugin's whole section from the last file that has one.
	return []reading{newest, {cri: fs.lastWith(oldCRI).cri(oldCRI), nri: fs.lastWith(nriPlugin).section(nriPlugin)}}
}

func (r reading) defaultName() string {
	return cmp.Or(tomledit.Get[string](r.cri, defaultKey), "runc")
}

func (r reading) handler(name string) table { return tomledit.Get[table](r.cri, "runtimes", name) }

// nriObstacles names the keys that keep a plugin from connecting, in any of the readings.
func nriObstacles(readings ...reading) (keys []string) {
	for _, r := range readings {
		if off, set := r.nri["disable"].(bool); off || !set && !r.nriDefault {
			keys = append(keys, "disable")
		}
		if tomledit.Get[bool](r.nri, "disable_connections") {
			keys = append(keys, "disable_connections")
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (fs files) socket() (address string) {
	for _, f := range fs {
		inPlugin := tomledit.Get[string](f.section("io.containerd.server.v1.grpc"), "address")
		address = cmp.Or(inPlugin, tomledit.Get[string](f.values, "grpc", "address"), address)
	}
	return address
}
