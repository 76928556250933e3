package bundle

import (
	"bytes"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// An Image holds a bundle at /rekindle for each architecture, and nothing else.
type Image struct {
	Repository, Version string
	// Uncompressed is quicker to make and to import.
	Uncompressed bool

	platforms []mutate.IndexAddendum
}

// Add adds the bundle that is laid out in dir.
func (i *Image) Add(arch, dir string) (err error) {
	var content bytes.Buffer
	if err := writeTar(&content, dir, "rekindle"); err != nil {
		return err
	}
	layer := static.NewLayer(content.Bytes(), types.OCIUncompressedLayer)
	if !i.Uncompressed {
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
		layer, err = tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
		if err != nil {
			return err
		}
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/rekindle/bin/rekindle"}, User: "65532:65532",
			Labels: map[string]string{ocispec.AnnotationVersion: i.Version, ocispec.AnnotationTitle: "rekindle"},
		},
	})
	if err == nil {
		image, err = mutate.AppendLayers(image, layer)
	}
	platform := &v1.Platform{OS: "linux", Architecture: arch}
	i.platforms = append(i.platforms, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	return err
}

// Save writes a tar of an OCI image layout.
func (i *Image) Save(file string) error {
	dir := file + ".layout"
	defer os.RemoveAll(dir)
	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	names := map[string]string{ocispec.AnnotationRefName: i.Version, "io.containerd.image.name": i.Repository + ":" + i.Version}
	if err := path.AppendIndex(mutate.AppendManifests(empty.Index, i.platforms...), layout.WithAnnotations(names)); err != nil {
		return err
	}
	return saveTar(file, dir, "")
}
