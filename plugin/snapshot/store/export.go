package store

import (
	"io"

	metadata "github.com/checkpoint-restore/checkpointctl/lib"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// MemberName is the name of a snapshot's file in its export.
func MemberName(f snapshot.File) string {
	if f.Name == Dir("").Spec() {
		return metadata.SpecDumpFile
	}
	return f.Name
}

// Export writes the snapshot as an archive that checkpointctl reads, with the notes in front.
func (s Snapshot) Export(w io.Writer, notes ...criu.Note) error {
	if err := s.Verify(true); err != nil {
		return err
	}
	archive := criu.Archive{
		Notes: notes, MappedDir: s.Dir.MappedImages(),
		Config: metadata.ContainerConfig{
			ID: s.ContainerID, Name: s.Container, OCIRuntime: "runc",
			RootfsImage: s.Image.Name, RootfsImageName: s.Image.Name, RootfsImageRef: s.Image.ConfigDigest,
			CreatedTime: s.Started, CheckpointedAt: s.Created,
		},
		ImageDir: s.Dir.Images(), WorkDir: string(s.Dir), SpecFile: s.Dir.Spec(), RootfsFile: s.Dir.Layer(),
	}
	for i := range s.Volumes {
		archive.VolumeFiles = append(archive.VolumeFiles, s.Dir.Volume(i))
	}
	return archive.Write(w)
}
