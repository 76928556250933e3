package containerd

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-dev/rekindle/install/internal/change"
	"github.com/rekindle-dev/rekindle/install/internal/tomledit"
)

const note = "Added by `rekindle install`, which writes it anew each time. `rekindle uninstall` removes it."

var (
	versionKey  = tomledit.Key{"version"}
	importsKey  = tomledit.Key{"imports"}
	disabledKey = tomledit.Key{"disabled_plugins"}
)

func criKey(plugin string, rest ...string) tomledit.Key {
	return tomledit.Key{"plugins", plugin, "containerd"}.With(rest...)
}

// ownImport is a pattern, because containerd does not start if a file that it imports by name is missing.
func ownImport(root string) string { return filepath.Join(filepath.Dir(root), "rekindle.d", "*.toml") }

// Config is containerd's config in a set of changes.
type Config struct {
	change.Editor
	root string
	// template is set where root is rendered from one.
	template *template
}

// Open starts from the config as it is, and from the journal of what was done to it.
func Open(set *change.Set, root string, journal change.Journal) (c *Config, err error) {
	c = &Config{Editor: change.Editor{Set: set, Journal: journal, Note: note}.Clone(), root: root}
	if rendered(root) {
		c.template, err = openTemplate(&c.Editor, root)
	}
	return c, err
}

// Wanted is what the config should say.
type Wanted struct {
	// Binary is the path of rekindle-runtime.
	Binary string
	// Default makes Rekindle's the default handler.
	Default bool
}

// Facts are what the daemon must know of the config. Each is empty where the config is silent.
type Facts struct {
	Runtime, Socket, NRISocket string
	// Base names the default handler, were it not for Rekindle.
	Base string
}

// Add leaves the config with the handler and with NRI on, whatever an earlier install did.
func (c *Config) Add(w Wanted) (Facts, error) {
	if err := c.clear(); err != nil {
		return Facts{}, err
	}
	before, err := c.load()
	if err != nil {
		return Facts{}, err
	}
	newest := before.readings()[0]
	if newest.handler(Handler) != nil {
		return Facts{}, fmt.Errorf("containerd has a handler named %s that is not Rekindle's, or that is written in braces; "+
			"remove it from %s or its imports", Handler, c.root)
	}
	base, err := newest.base(w.Default)
	if err != nil {
		return Facts{}, err
	}
	if err := c.addSomewhere(before, w); err != nil {
		return Facts{}, err
	}
	facts := Facts{
		Base: newest.defaultName(), Runtime: BinaryOf(optionsOf(base)),
		Socket: before.socket(), NRISocket: tomledit.Get[string](newest.nri, "socket_path"),
	}
	return facts, c.finish()
}

func (c *Config) load() (files, error) {
	loaded, err := load(&c.Editor, c.root)
	if err != nil {
		return nil, err
	}
	return loaded, loaded.check()
}

// addSomewhere takes the first place in which every release of containerd would read the handler rightly.
func (c *Config) addSomewhere(before files, w Wanted) error {
	if err := c.enablePlugin(before); err != nil {
		return err
	}
	if before[0].version() < 3 {
		return c.addInPlace(before, w)
	}
	for _, pattern := range slices.Backward(before[0].imports()) {
		if !strings.Contains(filepath.Base(pattern), "*") || strings.ContainsAny(dropIn(pattern), `*?[\`) {
			continue
		}
		start := c.Clone()
		if c.addTo(dropIn(pattern), before, w) == nil {
			return nil
		}
		c.Editor = start
	}
	if c.template != nil {
		return c.addTo(c.root, before, w)
	}
	doc, err := c.Open(c.root)
	if err != nil {
		return err
	}
	if err := c.set(c.root, importsKey, doc.WithElement(importsKey, ownImport(c.root))); err != nil {
		return err
	}
	return c.addTo(dropIn(ownImport(c.root)), before, w)
}

// dropIn names Rekindle's file among those that an import's pattern matches.
func dropIn(pattern string) string { return strings.Replace(pattern, "*", "99-rekindle", 1) }

func (c *Config) set(path string, key tomledit.Key, raw string) error {
	return c.Make(change.Edit{File: path, Key: key, Now: raw})
}

// addTo serves config versions from 3 on, in which a file is merged into those before it key by key.
func (c *Config) addTo(path string, before files, w Wanted) error {
	if !c.Exists(path) {
		if err := c.set(path, versionKey, fmt.Sprint(before[0].version())); err != nil {
			return err
		}
	}
	if err := c.addHandler(path, newCRI, before.readings()[0], w); err != nil {
		return err
	}
	return c.activate(path, newCRI, path, before, w)
}

// addInPlace serves config version 2. There a drop-in would make containerd 1.7 forget all other CRI settings.
func (c *Config) addInPlace(before files, w Wanted) error {
	if before[0].version() == 0 {
		if err := c.set(c.root, versionKey, "2"); err != nil {
			return err
		}
	}
	newest, oldest := before.readings()[0], before.readings()[1]
	last := before.lastWith(oldCRI).path
	// 1.7 forgets its built-in handler as soon as a file names any.
	if oldest.cri["runtimes"] == nil {
		if err := c.set(last, criKey(oldCRI, "runtimes", "runc", "runtime_type"), tomledit.Quote(RuncType)); err != nil {
			return err
		}
	}
	// Later releases also read the earlier files, so what the handler inherits from those goes there.
	if having := before.with(oldCRI); len(having) > 1 && !reflect.DeepEqual(newest.cri, oldest.cri) {
		if err := c.addHandler(having[len(having)-2].path, oldCRI, newest, w); err != nil {
			return err
		}
	}
	if err := c.addHandler(last, oldCRI, oldest, w); err != nil {
		return err
	}
	return c.activate(last, oldCRI, before.lastWith(nriPlugin).path, before, w)
}

func (c *Config) addHandler(path, plugin string, r reading, w Wanted) error {
	handler, err := r.wanted(w)
	if err != nil {
		return err
	}
	key := criKey(plugin, "runtimes", Handler)
	return c.Change(path, func(doc *tomledit.Document) error { return doc.AddTable(key, handler) })
}

// activate makes the added handler the default if that is wanted, turns NRI on, and verifies the result.
func (c *Config) activate(criPath, plugin, nriPath string, before files, w Wanted) error {
	if w.Default {
		if err := c.set(criPath, criKey(plugin, defaultKey), tomledit.Quote(Handler)); err != nil {
			return err
		}
	}
	for _, key := range nriObstacles(before.readings()...) {
		if err := c.set(nriPath, tomledit.Key{"plugins", nriPlugin, key}, "false"); err != nil {
			return err
		}
	}
	return c.verify(before, w)
}

// enablePlugin edits in place, because a drop-in can only add to a list.
func (c *Config) enablePlugin(before files) error {
	for _, f := range before {
		if !slices.Contains(tomledit.Strings(f.values, disabledKey...), nriPlugin) {
			continue
		}
		doc, err := c.Open(f.path)
		if err == nil {
			err = c.set(f.path, disabledKey, doc.WithoutElement(disabledKey, nriPlugin))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) verify(before files, w Wanted) error {
	after, err := c.load()
	if err != nil {
		return err
	}
	for i, now := range after.readings() {
		was := before.readings()[i]
		wanted, err := was.wanted(w)
		switch {
		case err != nil:
			return err
		case !reflect.DeepEqual(now.handler(Handler), wanted):
			return fmt.Errorf("releases of containerd disagree on the default handler's settings in %s and its imports; "+
				"keep them in one file, under %q from config version 3 on and %q before", c.root, newCRI, oldCRI)
		case len(nriObstacles(now)) > 0, w.Default && now.defaultName() != Handler:
			return fmt.Errorf("a file that %s imports by way of another turns off NRI or sets %s; "+
				"move that setting into %[1]s", c.root, defaultKey)
		}
	}
	return nil
}

func (c *Config) finish() error {
	if c.template != nil {
		if err := c.template.moveEdits(&c.Editor); err != nil {
			return err
		}
	}
	c.KeepEquivalent()
	return nil
}

// EditedSince names a file of the config that was written after a time, or else returns "".
func (c *Config) EditedSince(when time.Time) string {
	loaded, _ := load(&c.Editor, c.root) // it has been read before
	for _, f := range loaded {
		if info, err := os.Stat(c.Resolve(f.path)); err == nil && info.ModTime().After(when) {
			return f.path
		}
	}
	return ""
}

// Rendered reports whether containerd sees the changes only once its distribution has restarted.
func (c *Config) Rendered() bool { return c.template != nil }
