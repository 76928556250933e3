package registry

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
)

const (
	artifactType = "application/vnd.rekindle.snapshot.v1"
	headerType   = "application/vnd.rekindle.snapshot.header.v1+age"
	chunkType    = "application/vnd.rekindle.snapshot.chunk.v1+zstd+age"

	signatureKey                 = "dev.rekindle.signature"
	signed       keyring.Purpose = artifactType

	maxHeaderBytes = 16 << 20
)

// Entry is a snapshot in the registry whose signature has been verified.
type Entry struct {
	header
	// plain is the header as its author wrote it, with the fields that this release does not know.
	plain []byte
	// digest is that of its OCI manifest.
	digest    string
	encrypted ocispec.Descriptor
	keyID     string
}

// header is all that a node believes of an artifact. The OCI manifest only keeps the registry from collecting the chunks.
type header struct {
	snapshot.Descriptor
	// The files, one after another, are cut into chunks of ChunkBytes.
	ChunkBytes int64                `json:"chunkBytes"`
	Chunks     []ocispec.Descriptor `json:"chunks"`
	// Identity opens this snapshot's chunks alone. So a new key for the cluster takes only a new header.
	Identity string `json:"identity"`
	// Parts has an item for each chunk of a kept snapshot, which is cut by [cutApart].
	Parts []part `json:"parts,omitempty"`
}

// A part lets the next snapshot of the same state use a chunk again.
type part struct {
	// Sum is that of the chunk's bytes before they are packed.
	Sum digest.Digest `json:"sum"`
	// Identity is that of the snapshot that the chunk was first pushed for.
	Identity string `json:"identity"`
}

func (h header) pieces() [][]piece {
	if len(h.Parts) > 0 {
		return cutApart(h.Files, h.ChunkBytes)
	}
	return cut(h.Files, h.ChunkBytes)
}

func (h header) identityOf(chunk int) string {
	if len(h.Parts) > 0 {
		return h.Parts[chunk].Identity
	}
	return h.Identity
}

// KeyID names the key that has signed the entry.
func (e *Entry) KeyID() string { return e.keyID }

// get returns nil for a tag that is not there, or has a tombstone.
func (s *Session) get(ctx context.Context, tag string) (e *Entry, _ error) {
	err := s.origin.ask(ctx, func(ctx context.Context) (err error) {
		e, err = s.read(ctx, tag)
		return err
	})
	if notFound(err) {
		return nil, nil
	}
	if e != nil && !slices.Contains(tagsOf(e.Descriptor), tag) {
		return nil, untrusted("it was signed for another namespace, name or fingerprint")
	}
	return e, err
}

func (s *Session) read(ctx context.Context, tag string) (*Entry, error) {
	found, err := s.origin.puller.Get(ctx, s.origin.Tag(tag))
	if err != nil {
		return nil, err
	}
	var m ocispec.Manifest
	_ = json.Unmarshal(found.Manifest, &m) // what is not a manifest has no signature
	if m.ArtifactType == tombstoneType {
		return nil, nil
	}
	key, err := s.ring.Verify(signed, []byte(m.Config.Digest), m.Annotations[signatureKey])
	if err != nil {
		distrust := untrusted(err.Error())
		distrust.unsigned = found.Digest.String()
		if id := keyring.Signer(m.Annotations[signatureKey]); !s.HasKey(id) {
			distrust.missingKey = id
		}
		return nil, distrust
	}
	e := &Entry{digest: found.Digest.String(), encrypted: m.Config, keyID: key.ID()}
	if err := s.readHeader(ctx, e, key); err != nil {
		return nil, err
	}
	return e, nil
}

func (s *Session) readHeader(ctx context.Context, e *Entry, key keyring.Key) error {
	blob, err := s.origin.open(ctx, e.encrypted.Digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	encrypted, err := io.ReadAll(io.LimitReader(blob, maxHeaderBytes))
	if errors.Is(err, errCutOff) {
		return err
	}
	if digest.FromBytes(encrypted) != e.encrypted.Digest {
		return damaged("its header is altered, or too large")
	}
	e.plain, err = key.Decrypt(encrypted)
	if err == nil {
		err = json.Unmarshal(e.plain, &e.header)
	}
	if err != nil && e.Manifest.Version <= snapshot.FormatVersion {
		return damaged(err.Error())
	}
	return e.check()
}

func (h header) check() error {
	if err := h.Check(); err != nil {
		return err
	}
	sized := h.ChunkBytes >= 1<<20 && h.ChunkBytes <= 1<<40
	if !sized || len(h.Chunks) != len(h.pieces()) || len(h.Parts) > 0 && len(h.Parts) != len(h.Chunks) {
		return damaged("its chunks do not add up to its files")
	}
	if slices.ContainsFunc(h.Chunks, func(c ocispec.Descriptor) bool { return c.Digest.Validate() != nil }) {
		return damaged("one of its chunks has no valid digest")
	}
	return nil
}

// seal encrypts and signs a header with the current key. plain is the header's encoding.
func (s *Session) seal(h header, plain []byte) (*Entry, artifact, error) {
	key := s.key()
	encrypted, err := key.Encrypt(plain)
	if err != nil {
		return nil, artifact{}, err
	}
	config := ocispec.Descriptor{MediaType: headerType, Digest: digest.FromBytes(encrypted), Size: int64(len(encrypted))}
	a := newArtifact(encrypted, ocispec.Manifest{
		ArtifactType: artifactType, Config: config, Layers: h.Chunks,
		Annotations: map[string]string{signatureKey: key.Sign(signed, []byte(config.Digest))},
	})
	return &Entry{header: h, plain: plain, digest: a.digest(), encrypted: config, keyID: key.ID()}, a, nil
}

// artifact is an OCI manifest and its config, ready to be put into the registry.
type artifact struct {
	manifest []byte
	config   v1.Layer
}

func newArtifact(config []byte, m ocispec.Manifest) artifact {
	m.SchemaVersion = 2
	m.MediaType = ocispec.MediaTypeImageManifest
	encoded, _ := json.Marshal(m) // plain data always encodes
	return artifact{encoded, static.NewLayer(config, types.MediaType(m.Config.MediaType))}
}

func emptyArtifact(artifactType string, annotations map[string]string) artifact {
	empty := ocispec.DescriptorEmptyJSON
	return newArtifact(empty.Data, ocispec.Manifest{
		ArtifactType: artifactType, Config: empty, Layers: []ocispec.Descriptor{empty}, Annotations: annotations,
	})
}

func (a artifact) digest() string                    { return digest.FromBytes(a.manifest).String() }
func (a artifact) RawManifest() ([]byte, error)      { return a.manifest, nil }
func (artifact) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
