package criu

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	metadata "github.com/checkpoint-restore/checkpointctl/lib"
)

// Archive names the parts of a checkpoint archive, as checkpointctl reads it.
type Archive struct {
	Config metadata.ContainerConfig
	// ImageDir holds CRIU's images, and WorkDir its log and statistics.
	ImageDir, WorkDir string
	// SpecFile is the container's OCI spec, and RootfsFile a tar of its writable layer.
	SpecFile, RootfsFile string
	// VolumeFiles are a tar for each captured volume.
	VolumeFiles []string
	// MappedDir holds the images of the mapped form, if it exists.
	MappedDir string
	// Notes come first. checkpointctl passes them over.
	Notes []Note
}

// Note is a small member of an archive.
type Note struct {
	Name    string
	Content []byte
}

// Write writes the archive as an uncompressed tar.
func (a Archive) Write(w io.Writer) error {
	config, err := json.MarshalIndent(a.Config, "", "  ")
	if err != nil {
		return err
	}
	images, err := os.ReadDir(a.ImageDir)
	if err != nil {
		return err
	}
	type member struct{ name, source string }
	members := []member{
		{metadata.SpecDumpFile, a.SpecFile},
		{DumpStats, filepath.Join(a.WorkDir, DumpStats)},
		{metadata.DumpLogFile, filepath.Join(a.WorkDir, DumpLog)},
		{metadata.RootFsDiffTar, a.RootfsFile},
	}
	for _, file := range a.VolumeFiles {
		members = append(members, member{filepath.Base(file), file})
	}
	for _, image := range images {
		members = append(members, member{path.Join(metadata.CheckpointDirectory, image.Name()), filepath.Join(a.ImageDir, image.Name())})
	}
	mapped, err := os.ReadDir(a.MappedDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, image := range mapped {
		members = append(members, member{path.Join(filepath.Base(a.MappedDir), image.Name()), filepath.Join(a.MappedDir, image.Name())})
	}

	out := tar.NewWriter(w)
	for _, note := range append(slices.Clone(a.Notes), Note{metadata.ConfigDumpFile, config}) {
		if err := out.WriteHeader(a.header(note.Name, int64(len(note.Content)))); err != nil {
			return err
		}
		if _, err := out.Write(note.Content); err != nil {
			return err
		}
	}
	// checkpointctl looks for the directory's own entry.
	dir := a.header(metadata.CheckpointDirectory+"/", 0)
	dir.Typeflag, dir.Mode = tar.TypeDir, 0o700
	if err := out.WriteHeader(dir); err != nil {
		return err
	}
	for _, m := range members {
		if err := a.addFile(out, m.name, m.source); err != nil {
			return err
		}
	}
	return out.Close()
}

func (a Archive) header(name string, size int64) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o600, ModTime: a.Config.CheckpointedAt}
}

func (a Archive) addFile(out *tar.Writer, name, source string) error {
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil {
		err = out.WriteHeader(a.header(name, info.Size()))
	}
	if err == nil {
		_, err = io.Copy(out, f)
	}
	return errors.Join(err, f.Close())
}
