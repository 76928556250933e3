package containerd

import (
	"errors"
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

// Wish is what the config should say.
type Wish struct {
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
func (c *Config) Add(w Wish) (Facts, error) {
	if err := c.clear(); err != nil {
		return Facts{}, err
	}
	before, err := c.load()
	if err != nil {
		return Facts{}, err
	}
	newest := before.readings()[0]
	if newest.handler(Handler) != nil {
		return Facts{}, fmt.Errorf("containerd has a handler named %s that is not Rekindle's, or that is written in braces; remove it from %s or its imports", Handler, c.root)
	}
	base, err := newest.base(w.Default)
	if err != nil {
		return Facts{}, err
	}
	if err := c.addSomewhere(before, w); err != nil {
		return Facts{}, err
	}
	facts := Facts{Base: newest.defaultName(), Runtime: BinaryOf(optionsOf(base)), Socket: before.socket(), NRISocket: tomledit.Get[string](newest.nri, "socket_path")}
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
func (c *Config) addSomewhere(before files, w Wish) (err error) {
	start := c.Editor
	for _, add := range c.places(before, w) {
		c.Editor = start.Clone()
		if err = c.enablePlugin(before); err == nil {
			err = add()
		}
		if err == nil {
			if err = c.verify(before, w); err == nil {
				return nil
			}
		}
	}
	return err
}

func (c *Config) places(before files, w Wish) (places []func() error) {
	if before[0].version() < 3 {
		return append(places, func() error { return c.addInPlace(before, w) })
	}
	dropIn := func(pattern string) string { return strings.Replace(pattern, "*", "99-rekindle", 1) }
	for _, pattern := range slices.Backward(before[0].imports()) {
		if strings.Contains(filepath.Base(pattern), "*") && !strings.ContainsAny(dropIn(pattern), `*?[\`) {
			places = append(places, func() error { return c.addTo(dropIn(pattern), before, w) })
		}
	}
	return append(places, func() error {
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
	})
}

func (c *Config) set(path string, key tomledit.Key, raw string) error {
	return c.Make(change.Edit{File: path, Key: key, Now: raw})
}

// addTo serves config versions from 3 on, in which a file is merged into those before it key by key.
func (c *Config) addTo(path string, before files, w Wish) (err error) {
	if !c.Exists(path) {
		err = c.set(path, versionKey, fmt.Sprint(before[0].version()))
	}
	newest := before.readings()[0]
	return errors.Join(err, c.addHandler(path, newCRI, newest, w), c.makeDefault(path, newCRI, w), c.enableNRI(path, newest.nriObstacles()))
}

// addInPlace serves config version 2. There a drop-in would make containerd 1.7 forget all other CRI settings.
func (c *Config) addInPlace(before files, w Wish) (err error) {
	if before[0].version() == 0 {
		err = c.set(c.root, versionKey, "2")
	}
	readings, last := before.readings(), before.lastWith(oldCRI).path
	newest, oldest := readings[0], readings[1]
	// 1.7 forgets its built-in handler as soon as a file names any.
	if oldest.cri["runtimes"] == nil {
		err = errors.Join(err, c.set(last, criKey(oldCRI, "runtimes", "runc", "runtime_type"), tomledit.Quote(RuncType)))
	}
	// Later releases also read the earlier files, so what the handler inherits from those goes there.
	if having := before.with(oldCRI); len(having) > 1 && !reflect.DeepEqual(newest.cri, oldest.cri) {
		err = errors.Join(err, c.addHandler(having[len(having)-2].path, oldCRI, newest, w))
	}
	obstacles := slices.Compact(slices.Sorted(slices.Values(append(newest.nriObstacles(), oldest.nriObstacles()...))))
	return errors.Join(err, c.addHandler(last, oldCRI, oldest, w), c.makeDefault(last, oldCRI, w), c.enableNRI(before.lastWith(nriPlugin).path, obstacles))
}

func (c *Config) addHandler(path, plugin string, r reading, w Wish) error {
	handler, err := r.wanted(w)
	if err != nil {
		return err
	}
	return c.Change(path, func(doc *tomledit.Document) error { return doc.AddTable(criKey(plugin, "runtimes", Handler), handler) })
}

func (c *Config) makeDefault(path, plugin string, w Wish) error {
	if !w.Default {
		return nil
	}
	return c.set(path, criKey(plugin, defaultKey), tomledit.Quote(Handler))
}

func (c *Config) enableNRI(path string, obstacles []string) (err error) {
	for _, key := range obstacles {
		err = errors.Join(err, c.set(path, tomledit.Key{"plugins", nriPlugin, key}, "false"))
	}
	return err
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

func (c *Config) verify(before files, w Wish) error {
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
			return fmt.Errorf("releases of containerd disagree on the default handler's settings in %s and its imports; keep them in one file, under %q from config version 3 on and %q before", c.root, newCRI, oldCRI)
		case len(now.nriObstacles()) > 0, w.Default && now.defaultName() != Handler:
			return fmt.Errorf("a file that %s imports by way of another turns off NRI or sets %s; move that setting into %[1]s", c.root, defaultKey)
		}
	}
	return nil
}

func (c *Config) finish() error {
	if c.template != nil {
		if err := c.template.takeOver(&c.Editor); err != nil {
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
