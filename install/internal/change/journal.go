package change

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/install/internal/tomledit"
)

// Journal records edits to TOML files that are somebody else's, so that they can be taken back
// after that owner has made others.
type Journal struct {
	Edits []Edit `json:"edits,omitempty"`
	// Created are the files that did not exist.
	Created []string `json:"created,omitempty"`
}

// Edit is a value that was set. Both values are written in TOML, and Was is empty for a new key.
type Edit struct {
	File string       `json:"file"`
	Key  tomledit.Key `json:"key"`
	Was  string       `json:"was,omitempty"`
	Now  string       `json:"now"`
	// By says on whose behalf.
	By string `json:"by,omitempty"`
}

// Editor edits TOML files in a set.
type Editor struct {
	*Set
	Journal
	// Note is the comment above what it adds.
	Note string
}

// Clone returns an editor whose work can be thrown away.
func (e Editor) Clone() Editor {
	return Editor{e.Set.Clone(), Journal{slices.Clone(e.Edits), slices.Clone(e.Created)}, e.Note}
}

// Open takes a missing file for an empty one.
func (e *Editor) Open(path string) (*tomledit.Document, error) {
	text, err := e.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	doc, err := tomledit.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	doc.Note = e.Note
	return doc, nil
}

// Create starts a file, unless there is one.
func (e *Editor) Create(path, text string) {
	if !e.Exists(path) {
		e.Write(path, []byte(text))
		e.Created = slices.Compact(slices.Sorted(slices.Values(append(e.Created, path))))
	}
}

// Change edits a file without a record.
func (e *Editor) Change(path string, edit func(*tomledit.Document) error) error {
	doc, err := e.Open(path)
	if err != nil {
		return err
	}
	before := string(doc.Bytes())
	if err := edit(doc); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if after := doc.Bytes(); string(after) != before {
		e.Create(path, "")
		e.Write(path, after)
	}
	return nil
}

// Make makes an edit and records it. It fills in Was.
func (e *Editor) Make(edit Edit) error {
	return e.Change(edit.File, func(doc *tomledit.Document) error {
		edit.Was = doc.Raw(edit.Key)
		e.Edits = append(e.Edits, edit)
		return doc.Set(edit.Key, edit.Now)
	})
}

// Revert takes back the chosen edits, the last first. A value that was changed since stays.
func (e *Editor) Revert(chosen func(Edit) bool) error {
	for i, edit := range slices.Backward(slices.Clone(e.Edits)) {
		if !chosen(edit) {
			continue
		}
		e.Edits = slices.Delete(e.Edits, i, i+1)
		later := slices.IndexFunc(e.Edits[i:], func(o Edit) bool { return o.File == edit.File && slices.Equal(o.Key, edit.Key) })
		if later >= 0 { // the later edit's value stays in the file, and it inherits the value to go back to
			if e.Edits[i+later].Was == edit.Now {
				e.Edits[i+later].Was = edit.Was
			}
		} else if err := e.Change(edit.File, edit.revert); err != nil {
			return err
		}
	}
	return nil
}

func (edit Edit) revert(doc *tomledit.Document) error {
	switch {
	case !sameMeaning([]byte("v="+doc.Raw(edit.Key)), []byte("v="+edit.Now)):
		return nil
	case edit.Was == "":
		return doc.Remove(edit.Key)
	}
	return doc.Set(edit.Key, edit.Was)
}

// RemoveUnused removes the created files that hold no more than one of the given texts again.
func (e *Editor) RemoveUnused(blanks ...string) {
	e.Created = slices.DeleteFunc(slices.Clone(e.Created), func(path string) bool {
		text, err := e.Read(path)
		isText := func(blank string) bool { return strings.TrimSpace(blank) == strings.TrimSpace(string(text)) }
		if err == nil && slices.ContainsFunc(append(blanks, ""), isText) {
			e.Remove(path)
		}
		return !e.Exists(path)
	})
}

// KeepEquivalent drops the changes that would only move lines about.
func (e *Editor) KeepEquivalent() {
	for _, c := range slices.Clone(e.changes) {
		if original, err := e.Original(c.path); err == nil && c.text != nil && sameMeaning(original, c.text) {
			e.Discard(c.path)
		}
	}
}

func sameMeaning(a, b []byte) bool {
	docA, errA := tomledit.Parse(a)
	docB, errB := tomledit.Parse(b)
	return errA == nil && errB == nil && reflect.DeepEqual(docA.Values, docB.Values)
}
