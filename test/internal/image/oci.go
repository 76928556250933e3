package image

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"runtime"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

type blob struct {
	digest digest.Digest
	size   int64
	open   func() (io.ReadCloser, error)
}

func blobOf(content []byte) blob {
	return blob{
		digest: digest.FromBytes(content),
		size:   int64(len(content)),
		open:   func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil },
	}
}

func jsonBlob[T ocispec.Image | ocispec.Manifest | ocispec.Index | ocispec.ImageLayout](document T) (blob, error) {
	content, err := json.Marshal(document)
	return blobOf(content), err
}

func (b blob) describe(mediaType string) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: b.digest, Size: b.size}
}

func (b blob) writeTo(archive *tar.Writer, name string) error {
	content, err := b.open()
	if err != nil {
		return err
	}
	defer content.Close()
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: b.size, Mode: 0o644}); err != nil {
		return err
	}
	_, err = io.Copy(archive, content)
	return err
}

type ociImage struct {
	name     Name
	manifest blob
	config   blob
	layers   []blob
}

var schemaVersion = specs.Versioned{SchemaVersion: 2}

func assemble(name Name, recipe recipe, layers []blob) (*ociImage, error) {
	volumes := map[string]struct{}{}
	for _, path := range recipe.volumes {
		volumes[path] = struct{}{}
	}
	config := ocispec.Image{
		Platform: ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH},
		Config:   ocispec.ImageConfig{Env: []string{recipe.searchPath()}, Cmd: recipe.command, Volumes: volumes},
		RootFS:   ocispec.RootFS{Type: "layers"},
	}
	manifest := ocispec.Manifest{Versioned: schemaVersion, MediaType: ocispec.MediaTypeImageManifest}
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.digest)
		manifest.Layers = append(manifest.Layers, layer.describe(ocispec.MediaTypeImageLayer))
	}
	configBlob, err := jsonBlob(config)
	if err != nil {
		return nil, err
	}
	manifest.Config = configBlob.describe(ocispec.MediaTypeImageConfig)
	manifestBlob, err := jsonBlob(manifest)
	if err != nil {
		return nil, err
	}
	return &ociImage{name: name, manifest: manifestBlob, config: configBlob, layers: layers}, nil
}

// writeArchive writes the image as a tar of an OCI image layout.
func (i *ociImage) writeArchive(w io.Writer) error {
	manifest := i.manifest.describe(ocispec.MediaTypeImageManifest)
	manifest.Annotations = map[string]string{"io.containerd.image.name": string(i.name)}
	index, err := jsonBlob(ocispec.Index{Versioned: schemaVersion, Manifests: []ocispec.Descriptor{manifest}})
	if err != nil {
		return err
	}
	layout, err := jsonBlob(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})
	if err != nil {
		return err
	}

	archive := tar.NewWriter(w)
	if err := layout.writeTo(archive, ocispec.ImageLayoutFile); err != nil {
		return err
	}
	if err := index.writeTo(archive, ocispec.ImageIndexFile); err != nil {
		return err
	}
	for _, b := range append([]blob{i.manifest, i.config}, i.layers...) {
		if err := b.writeTo(archive, "blobs/sha256/"+b.digest.Encoded()); err != nil {
			return err
		}
	}
	return archive.Close()
}
