package main

import (
	"archive/tar"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/testenv"
)

// pushAsImages puts a directory in the registry as two images of one layer, and has containerd trust that registry.
func pushAsImages(ctx context.Context, dir string) (gzipImage, zstdImage string, err error) {
	archive, err := os.CreateTemp("/var/lib", "layer-")
	if err != nil {
		return "", "", err
	}
	defer os.Remove(archive.Name())
	w := tar.NewWriter(archive)
	authority, authorityErr := os.ReadFile(testenv.RegistryDir + "/ca.crt")
	password, passwordErr := os.ReadFile(testenv.RegistryDir + "/" + testenv.RegistryUser)
	if err := errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), archive.Close(), authorityErr, passwordErr,
		node.Files{"ca.crt": string(authority)}.Write("/etc/containerd/certs.d/"+testenv.RegistryAddress)); err != nil {
		return "", "", err
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(authority)
	push := func(reference string, kind compression.Compression, mediaType types.MediaType) error {
		tag, tagErr := name.NewTag(reference)
		layer, err := tarball.LayerFromFile(archive.Name(), tarball.WithCompression(kind), tarball.WithMediaType(mediaType))
		if err := errors.Join(tagErr, err); err != nil {
			return err
		}
		base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
		image, err := mutate.AppendLayers(base, layer)
		if err != nil {
			return err
		}
		account := &authn.Basic{Username: testenv.RegistryUser, Password: string(password)}
		return remote.Write(tag, image, remote.WithContext(ctx), remote.WithAuth(account),
			remote.WithTransport(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}}))
	}
	gzipImage = testenv.RegistryAddress + "/bench:gzip"
	zstdImage = testenv.RegistryAddress + "/bench:zstd"
	return gzipImage, zstdImage, errors.Join(
		push(gzipImage, compression.GZip, types.OCILayer),
		push(zstdImage, compression.ZStd, types.OCILayerZStd))
}
