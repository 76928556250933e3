// Package image reads and writes the images of a dump, and shows a dumped process with its memory.
package image

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/checkpoint-restore/go-criu/v8/crit"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"google.golang.org/protobuf/proto"
)

const FilesImage = "files.img"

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
func ReadEntries[T proto.Message](path string, entryType T) ([]T, error) {
	img, err := Decode(path, entryType)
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

func ReadSingle[T proto.Message](path string, entryType T) (T, error) {
	entries, err := ReadEntries(path, entryType)
	if err != nil {
		return entryType, err
	}
	if len(entries) != 1 {
		return entryType, fmt.Errorf("decode %s: %d entries, want 1", filepath.Base(path), len(entries))
	}
	return entries[0], nil
}

func WriteEntries[T proto.Message](path, magic string, entries ...T) error {
	img := &crit.CriuImage{Magic: magic}
	for _, entry := range entries {
		img.Entries = append(img.Entries, &crit.CriuEntry{Message: entry})
	}
	return Encode(path, img)
}

func Encode(path string, img *crit.CriuImage) error {
	f, err := Replace(path)
	if err != nil {
		return err
	}
	return errors.Join(crit.New(nil, f, "", false, false).Encode(img), f.Close())
}

// Replace gives path a new inode. The old one may be a hard link into the store.
func Replace(path string) (*os.File, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func ReadFiles(dir string) ([]*fdinfo.FileEntry, error) {
	return ReadEntries(filepath.Join(dir, FilesImage), &fdinfo.FileEntry{})
}

func WriteFiles(dir string, files []*fdinfo.FileEntry) error {
	return WriteEntries(filepath.Join(dir, FilesImage), "FILES", files...)
}

// Glob lists the images of one kind, such as "utsns", in dir.
func Glob(dir, kind string) ([]string, error) {
	names, err := fs.Glob(os.DirFS(dir), kind+"-*.img")
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names, err
}

// AddrOf reads an address, which CRIU stores as its network-order bytes cast to words.
func AddrOf(words []uint32) netip.Addr {
	var bytes []byte
	for _, word := range words {
		bytes = binary.NativeEndian.AppendUint32(bytes, word)
	}
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}
