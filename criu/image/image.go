// Package image reads and writes the images of a dump, and shows a dumped process with its memory.
// All that they hold comes from a pod, and is untrusted.
package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/checkpoint-restore/go-criu/v8/crit"
	"google.golang.org/protobuf/proto"
)

// Decode reads an image with the data that lies between its entries.
func Decode(path string, entryType proto.Message) (*crit.CriuImage, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	img, err := crit.New(f, nil, "", false, false).Decode(entryType)
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", filepath.Base(path), err)
	}
	return img, nil
}

// ReadEntries reads an image whose entries all have the type of entryType.
// A missing image has none, because CRIU writes no empty one.
func ReadEntries[T proto.Message](path string, entryType T) ([]T, error) {
	_, entries, err := decodeAs(path, entryType)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// ReadSingle reads an image that must be there, with one entry.
func ReadSingle[T proto.Message](path string, entryType T) (T, error) {
	_, entries, err := decodeAs(path, entryType)
	if err != nil {
		return entryType, err
	}
	if len(entries) != 1 {
		return entryType, fmt.Errorf("decode %s: %d entries, want 1", filepath.Base(path), len(entries))
	}
	return entries[0], nil
}

// ReadAll returns the entries of all images of one kind.
func ReadAll[T proto.Message](dir, kind string, entryType T) ([]T, error) {
	paths, err := Glob(dir, kind)
	if err != nil {
		return nil, err
	}
	var all []T
	for _, path := range paths {
		entries, err := ReadEntries(path, entryType)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

// Glob lists the images of one kind, such as "utsns". Unlike filepath.Glob, it reports a directory that it cannot read.
func Glob(dir, kind string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), kind+"-") && strings.HasSuffix(entry.Name(), ".img") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

func decodeAs[T proto.Message](path string, entryType T) (*crit.CriuImage, []T, error) {
	img, err := Decode(path, entryType)
	if err != nil {
		return nil, nil, err
	}
	entries := make([]T, len(img.Entries))
	for i, entry := range img.Entries {
		typed, ok := entry.Message.(T)
		if !ok {
			return nil, nil, fmt.Errorf("decode %s: unexpected %s image", filepath.Base(path), img.Magic)
		}
		entries[i] = typed
	}
	return img, entries, nil
}

// WriteEntries writes an image of the kind that magic names, such as "FILES".
func WriteEntries[T proto.Message](path, magic string, entries ...T) error {
	img := &crit.CriuImage{Magic: magic}
	for _, entry := range entries {
		img.Entries = append(img.Entries, &crit.CriuEntry{Message: entry})
	}
	return encode(path, img)
}

// Rewrite changes each entry of an image.
func Rewrite[T proto.Message](path string, entryType T, change func(T)) error {
	img, entries, err := decodeAs(path, entryType)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		change(entry)
	}
	return encode(path, img)
}

// RewriteAll changes each entry of all images of one kind.
func RewriteAll[T proto.Message](dir, kind string, entryType T, change func(T)) error {
	paths, err := Glob(dir, kind)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := Rewrite(path, entryType, change); err != nil {
			return err
		}
	}
	return nil
}

// DeleteEntries takes entries, with their data, out of an image that may be missing.
func DeleteEntries[T proto.Message](path string, entryType T, unwanted func(T) bool) error {
	img, _, err := decodeAs(path, entryType)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	img.Entries = slices.DeleteFunc(img.Entries, func(entry *crit.CriuEntry) bool { return unwanted(entry.Message.(T)) })
	return encode(path, img)
}

func encode(path string, img *crit.CriuImage) error {
	return Replace(path, func(f *os.File) error { return crit.New(nil, f, "", false, false).Encode(img) })
}

// Replace gives path a new inode, and lets write fill it. The old one may be a hard link into the store.
func Replace(path string, write func(*os.File) error) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = write(f)
	return errors.Join(err, f.Close())
}
