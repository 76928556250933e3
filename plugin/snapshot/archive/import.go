package archive

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	metadata "github.com/checkpoint-restore/checkpointctl/lib"
	"github.com/opencontainers/go-digest"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const maxNoteBytes = 16 << 20

// Importer takes archives into a store.
type Importer struct {
	Store store.Store
	Quota store.Quota
	// Ring is nil on a node that has no keys.
	Ring keyring.Ring
	// AllowUnsigned also takes what Ring does not vouch for.
	AllowUnsigned bool
}

// Import leaves the whole snapshot in the store, or nothing.
func (im Importer) Import(r io.Reader) (snap store.Snapshot, err error) {
	in := tar.NewReader(r)
	l, err := im.readList(in)
	if err != nil {
		return snap, err
	}
	// It has left its cluster, and belongs to no PodSnapshot here.
	l.Manifest.Request = ""
	present, err := im.Store.In(l.Namespace)
	if err != nil {
		return snap, err
	}
	for _, s := range present {
		// It would take the place of one with its name, or with its ID.
		if s.Owned() && (s.Name == l.Manifest.Name || s.ID == l.ID) {
			return snap, fmt.Errorf("the name %q belongs to a PodSnapshot on this node, which this would replace; "+
				"delete that first", s.Name)
		}
	}
	if err := im.Store.MakeRoomToReceive(im.Quota, l.Size()); err != nil {
		return snap, err
	}
	incoming, err := im.Store.Receive(l.Descriptor)
	if err != nil {
		return snap, err
	}
	defer func() { err = errors.Join(err, incoming.Discard()) }()
	if err := l.unpack(in, incoming.Dir); err != nil {
		return snap, fmt.Errorf("%w; export it again", err)
	}
	if err := im.Store.MakeRoom(im.Quota, l.Size(), l.Size()); err != nil {
		return snap, err
	}
	return incoming.Accept(snapshot.Imported)
}

func (im Importer) readList(in *tar.Reader) (l list, err error) {
	signature, err := readNote(in, signatureMember)
	if err != nil {
		return l, err
	}
	encoded, err := readNote(in, listMember)
	if err != nil {
		return l, err
	}
	if _, err := im.Ring.Verify(signed, encoded, string(signature)); err != nil && !im.AllowUnsigned {
		return l, fmt.Errorf("%w. Restoring it runs its content as root, so give both nodes the same keys, "+
			"or pass --allow-unsigned if you trust it", err)
	}
	err = json.Unmarshal(encoded, &l)
	// A later release's list need not decode, and Check says that it is too new.
	if l.Manifest.Version <= snapshot.FormatVersion && (err != nil || len(l.Digests) != len(l.Files)) {
		return l, fmt.Errorf("its %s cannot be read; export it again", listMember)
	}
	return l, l.Check()
}

func readNote(in *tar.Reader, name string) ([]byte, error) {
	header, err := in.Next()
	if err != nil || header.Name != name || header.Size > maxNoteBytes {
		return nil, errors.New("it is not a tar as `rekindle export` writes it; " +
			"pass that file unchanged and uncompressed, or export it again")
	}
	content, err := io.ReadAll(in)
	if err != nil {
		return nil, fmt.Errorf("its %s: %w; export it again", name, err)
	}
	return content, nil
}

// unpack writes only to the files that the list names. No name from the tar itself becomes a path.
func (l list) unpack(in *tar.Reader, dir store.Dir) error {
	awaited := map[string]int{}
	for i, file := range l.Files {
		awaited[memberName(file)] = i
	}
	skippable := map[string]bool{metadata.ConfigDumpFile: true, imagesMember: true}
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) && len(awaited) == 0 {
			return nil
		}
		if err != nil {
			return fmt.Errorf("it lacks %d files: %w", len(awaited), err)
		}
		i, listed := awaited[header.Name]
		switch {
		case skippable[header.Name] && header.Size <= maxNoteBytes && header.Linkname == "":
			delete(skippable, header.Name)
		case !listed:
			return fmt.Errorf("it has %.100q, which its list does not", header.Name)
		case header.Typeflag != tar.TypeReg:
			return fmt.Errorf("its %s is not a regular file", header.Name)
		case header.Size != l.Files[i].Size:
			return fmt.Errorf("its %s has %d bytes, and declares %d", header.Name, header.Size, l.Files[i].Size)
		default:
			delete(awaited, header.Name)
			if err := save(in, header.Size, dir.Path(l.Files[i]), l.Digests[i]); err != nil {
				return fmt.Errorf("its %s: %w", header.Name, err)
			}
		}
	}
}

func save(content io.Reader, size int64, path string, want digest.Digest) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	got := digest.Canonical.Digester()
	err = disk.Fill(f, 0, size, io.TeeReader(content, got.Hash()))
	err = errors.Join(err, f.Close())
	if err == nil && got.Digest() != want {
		return errors.New("it fails its checksum")
	}
	return err
}
