package criu

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	metadata "github.com/checkpoint-restore/checkpointctl/lib"
)

func putFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func unpackArchive(t *testing.T, archive io.Reader) (dir string, names []string) {
	t.Helper()
	dir = t.TempDir()
	for in := tar.NewReader(archive); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return dir, names
		}
		content, readErr := io.ReadAll(in)
		if err != nil || readErr != nil {
			t.Fatal(err, readErr)
		}
		if h.Mode&0o077 != 0 {
			t.Errorf("%s has mode %o, and may hold secrets", h.Name, h.Mode)
		}
		if names = append(names, h.Name); h.Typeflag == tar.TypeReg {
			putFile(t, dir, h.Name, string(content))
		}
	}
}

func TestArchiveIsCheckpointctls(t *testing.T) {
	src := t.TempDir()
	putFile(t, src, "images/pages-1.img", "pages")
	putFile(t, src, "work/"+DumpLog, "log")
	stats := putFile(t, src, "work/"+DumpStats, "stats")
	a := Archive{
		Config:   metadata.ContainerConfig{ID: "c1", Name: "main", CheckpointedAt: time.Unix(1e9, 5).UTC()},
		ImageDir: filepath.Join(src, "images"), WorkDir: filepath.Join(src, "work"),
		SpecFile: putFile(t, src, "spec.json", `{"hostname": "web-0"}`), RootfsFile: putFile(t, src, "layer.tar", "layer"),
		VolumeFiles: []string{putFile(t, src, "volume-0.tar", "volume")},
	}
	var archive bytes.Buffer
	if err := a.Write(&archive); err != nil {
		t.Fatal(err)
	}
	dir, names := unpackArchive(t, &archive)

	if got, _, err := metadata.ReadContainerCheckpointConfigDump(dir); err != nil || *got != a.Config {
		t.Errorf("config: got %+v, %v", got, err)
	}
	if got, _, err := metadata.ReadContainerCheckpointSpecDump(dir); err != nil || got.Hostname != "web-0" {
		t.Errorf("spec: got %+v, %v", got, err)
	}
	if !slices.Contains(names, "checkpoint/") {
		t.Errorf("no entry for the directory in %q", names)
	}
	for name, want := range map[string]string{
		"checkpoint/pages-1.img": "pages", "dump.log": "log", "stats-dump": "stats", "rootfs-diff.tar": "layer", "volume-0.tar": "volume",
	} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}

	if err := errors.Join(os.Remove(stats), a.Write(io.Discard)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with a part missing: got %v", err)
	}
}
