package containerd

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rekindle-dev/rekindle/install/internal/change"
	"github.com/rekindle-dev/rekindle/install/internal/tomledit"
)

// Remove leaves the config as it would be had Rekindle never been installed.
func (c *Config) Remove() error {
	if err := c.clear(); err != nil {
		return err
	}
	return c.finish()
}

// IsDefault reports whether Rekindle's is the default handler in the files as they are.
func (c *Config) IsDefault() bool {
	loaded, err := load(&c.Editor, c.root)
	return err == nil && loaded.readings()[0].defaultName() == Handler
}

func (c *Config) clear() error {
	loaded, err := load(&c.Editor, c.root)
	if err != nil {
		return err
	}
	// The handler is known by its content. So one that was added by hand goes too, and one whose
	// file a tool has since written anew.
	for _, f := range loaded {
		if err := c.Change(f.path, removeHandler); err != nil {
			return err
		}
	}
	if err := c.Revert(func(e change.Edit) bool { return !c.isNeeded(e) }); err != nil {
		return err
	}
	c.Edits = nil
	if err := c.checkDefaultKnown(); err != nil {
		return err
	}
	for _, f := range loaded {
		if err := c.Change(f.path, c.removeLeftovers); err != nil {
			return err
		}
	}
	c.RemoveUnused()
	return nil
}

// checkDefaultKnown refuses to guess which handler was the default, where the journal does not say.
func (c *Config) checkDefaultKnown() error {
	loaded, err := load(&c.Editor, c.root)
	if err != nil {
		return err
	}
	now := loaded.readings()[0]
	for name := range tomledit.Get[table](now.cri, "runtimes") {
		if now.defaultName() == Handler && name != "runc" && name != Handler {
			return fmt.Errorf("%s is %q, with no record of what it was; "+
				"in %s or its imports, set it to the handler that Rekindle's should be a copy of", defaultKey, Handler, c.root)
		}
	}
	return nil
}

func removeHandler(doc *tomledit.Document) (err error) {
	for _, plugin := range []string{oldCRI, newCRI} {
		key := criKey(plugin, "runtimes", Handler)
		if IsRuntime(BinaryOf(optionsOf(tomledit.Get[table](doc.Values, key...)))) {
			err = errors.Join(err, doc.Remove(key))
		}
	}
	return err
}

// isNeeded reports whether settings that the operator has added since depend on an edit.
func (c *Config) isNeeded(e change.Edit) bool {
	doc, err := c.Open(e.File)
	switch {
	case err != nil:
		return false
	case slices.Equal(e.Key, versionKey):
		return len(tomledit.Get[table](doc.Values, "plugins"))+len(tomledit.Strings(doc.Values, importsKey...)) > 0
	case e.Key[len(e.Key)-1] == "runtime_type":
		runtimes := tomledit.Get[table](doc.Values, criKey(oldCRI, "runtimes")...)
		return len(runtimes) > 1 || len(tomledit.Get[table](runtimes, "runc")) > 1
	}
	return false
}

// removeLeftovers removes what the journal does not cover. A default handler that is gone stops CRI.
func (c *Config) removeLeftovers(doc *tomledit.Document) (err error) {
	for _, plugin := range []string{oldCRI, newCRI} {
		if key := criKey(plugin, defaultKey); tomledit.Get[string](doc.Values, key...) == Handler {
			err = errors.Join(err, doc.Remove(key))
		}
	}
	if slices.Contains(tomledit.Strings(doc.Values, importsKey...), ownImport(c.root)) {
		err = errors.Join(err, doc.Set(importsKey, doc.WithoutElement(importsKey, ownImport(c.root))))
	}
	return err
}
