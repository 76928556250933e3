// Package archive carries a snapshot to another node as a file. The file is an uncompressed tar that
// checkpointctl reads, with a signature and a list of its files in front.
package archive

import (
	"archive/tar"
	_ "crypto/sha256" // go-digest does not link its hash
	"encoding/json"
	"io"
	"os"
	"time"

	metadata "github.com/checkpoint-restore/checkpointctl/lib"
	"github.com/opencontainers/go-digest"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// The first two members. checkpointctl passes them over.
const (
	signatureMember = "rekindle.sig"
	listMember      = "rekindle.json"

	signed keyring.Purpose = "application/vnd.rekindle.export.v1"
)

// imagesMember is the entry of the images' directory, which checkpointctl looks for.
const imagesMember = metadata.CheckpointDirectory + "/"

type list struct {
	snapshot.Descriptor
	// Digests are those of Files.
	Digests []digest.Digest `json:"digests"`
}

func memberName(f snapshot.File) string {
	if f.Name == store.Dir("").Spec() {
		return metadata.SpecDumpFile
	}
	return f.Name
}

// Export verifies a snapshot and writes its archive, which is signed unless ring is nil.
func Export(w io.Writer, s store.Snapshot, ring keyring.Ring) error {
	descriptor, err := s.Describe()
	if err != nil {
		return err
	}
	// The archive could not be restored without the volumes that its manifest lists.
	for i := range s.Volumes {
		if _, err := os.Stat(s.Dir.Volume(i)); err != nil {
			return err
		}
	}
	l := list{Descriptor: descriptor}
	for _, file := range l.Files {
		digester := digest.Canonical.Digester()
		if err := copyFile(digester.Hash(), s.Dir.Path(file)); err != nil {
			return err
		}
		l.Digests = append(l.Digests, digester.Digest())
	}
	out := tar.NewWriter(w)
	if err := l.writeFront(out, ring); err != nil {
		return err
	}
	for _, file := range l.Files {
		if err := out.WriteHeader(l.header(memberName(file), file.Size)); err != nil {
			return err
		}
		if err := copyFile(out, s.Dir.Path(file)); err != nil {
			return err
		}
	}
	return out.Close()
}

// writeFront writes the members that are not among the snapshot's files.
func (l list) writeFront(out *tar.Writer, ring keyring.Ring) error {
	encoded, err := json.Marshal(l)
	if err != nil {
		return err
	}
	var signature string
	if ring != nil {
		signature = ring.Current(time.Now()).Sign(signed, encoded)
	}
	m := l.Manifest
	config, err := json.MarshalIndent(metadata.ContainerConfig{
		ID: m.ContainerID, Name: m.Container, OCIRuntime: "runc",
		RootfsImage: m.Image.Name, RootfsImageName: m.Image.Name, RootfsImageRef: m.Image.ConfigDigest,
		CreatedTime: m.Started, CheckpointedAt: m.Created,
	}, "", "  ")
	if err != nil {
		return err
	}
	members := []struct {
		name    string
		content []byte
	}{{signatureMember, []byte(signature)}, {listMember, encoded}, {metadata.ConfigDumpFile, config}}
	for _, member := range members {
		if err := out.WriteHeader(l.header(member.name, int64(len(member.content)))); err != nil {
			return err
		}
		if _, err := out.Write(member.content); err != nil {
			return err
		}
	}
	return out.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: imagesMember, Mode: 0o700, ModTime: m.Created})
}

func (l list) header(name string, size int64) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o600, ModTime: l.Manifest.Created}
}

func copyFile(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}
