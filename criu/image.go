// Package criu holds what Rekindle knows about CRIU: its options, its log, edits to its images,
// the mapped form of dumped memory and the archive that checkpointctl reads.
package criu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/checkpoint-restore/go-criu/v8/crit"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"google.golang.org/protobuf/proto"
)

const filesImage = "files.img"

func decode(path string, entryType proto.Message) (*crit.CriuImage, error) {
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

// readEntries reads an image whose entries all have the type of entryType.
func readEntries[T proto.Message](path string, entryType T) ([]T, error) {
	img, err := decode(path, entryType)
	if err != nil {
		return nil, err
	}
	entries := make([]T, len(img.Entries))
	for i, entry := range img.Entries {
		var ok bool
		if entries[i], ok = entry.Message.(T); !ok {
			return nil, fmt.Errorf("decode %s: unexpected %s image", filepath.Base(path), img.Magic)
		}
	}
	return entries, nil
}

func readSingle[T proto.Message](path string, entryType T) (T, error) {
	entries, err := readEntries(path, entryType)
	if err != nil {
		return entryType, err
	}
	if len(entries) != 1 {
		return entryType, fmt.Errorf("decode %s: %d entries, want 1", filepath.Base(path), len(entries))
	}
	return entries[0], nil
}

func writeEntries[T proto.Message](path, magic string, entries ...T) error {
	img := &crit.CriuImage{Magic: magic}
	for _, entry := range entries {
		img.Entries = append(img.Entries, &crit.CriuEntry{Message: entry})
	}
	return encode(path, img)
}

func encode(path string, img *crit.CriuImage) error {
	f, err := replace(path)
	if err != nil {
		return err
	}
	return errors.Join(crit.New(nil, f, "", false, false).Encode(img), f.Close())
}

// replace gives path a new inode. The old one may be a hard link into the store.
func replace(path string) (*os.File, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func readFiles(dir string) ([]*fdinfo.FileEntry, error) {
	return readEntries(filepath.Join(dir, filesImage), &fdinfo.FileEntry{})
}

func writeFiles(dir string, files []*fdinfo.FileEntry) error {
	return writeEntries(filepath.Join(dir, filesImage), "FILES", files...)
}

// imagesNamed lists the images of one kind, such as "utsns", in dir.
func imagesNamed(dir, kind string) ([]string, error) {
	names, err := fs.Glob(os.DirFS(dir), kind+"-*.img")
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names, err
}
