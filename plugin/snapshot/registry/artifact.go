package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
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
	// documentLimit bounds the reading or writing of a manifest and its header.
	documentLimit = 2 * time.Minute
)

// Entry is a snapshot in the registry whose signature has been verified.
type Entry struct {
	header
	// digest is that of its OCI manifest.
	digest    string
	encrypted ocispec.Descriptor
	keyID     string
}

// header is all that a node believes of an artifact. The OCI manifest only keeps the registry from collecting the chunks.
type header struct {
	snapshot.Descriptor
	// The parcel's files, one after another, are cut into chunks of ChunkBytes.
	ChunkBytes int64                `json:"chunkBytes"`
	Chunks     []ocispec.Descriptor `json:"chunks"`
	// Identity opens this snapshot's chunks alone. So a new key for the cluster takes only a new header.
	Identity string `json:"identity"`
}

func untrusted(format string, args ...any) error {
	return reason.SnapshotUntrusted.Because("the registry's snapshot is not used, because %s; check that all nodes have the same keys, and who else writes to the repository", fmt.Sprintf(format, args...))
}

// get returns nil for a tag that is not there.
func (s *Session) get(ctx context.Context, tag string) (*Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, documentLimit)
	defer cancel()
	found, err := s.origin.puller.Get(ctx, s.origin.Tag(tag))
	if notFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var envelope struct {
		Config      ocispec.Descriptor
		Annotations map[string]string
	}
	_ = json.Unmarshal(found.Manifest, &envelope) // what is not a manifest has no signature
	key, err := s.ring.Verify(signed, []byte(envelope.Config.Digest), envelope.Annotations[signatureKey])
	if err != nil {
		return nil, untrusted("%v", err)
	}
	e := &Entry{digest: found.Digest.String(), encrypted: envelope.Config, keyID: key.ID()}
	if err := s.readHeader(ctx, e, key); err != nil {
		return nil, err
	}
	if !slices.Contains(tagsOf(e.Descriptor), tag) {
		return nil, untrusted("it was signed for another namespace, name or fingerprint")
	}
	return e, nil
}

func (s *Session) readHeader(ctx context.Context, e *Entry, key keyring.Key) error {
	blob, err := s.origin.open(ctx, e.encrypted.Digest)
	if err != nil {
		return blameContent(err)
	}
	defer blob.Close()
	encrypted, err := io.ReadAll(io.LimitReader(blob, maxHeaderBytes))
	if err != nil {
		return blameContent(err)
	} else if digest.FromBytes(encrypted) != e.encrypted.Digest {
		return damaged(errors.New("its header is too large"))
	}
	plain, err := key.Decrypt(encrypted)
	if err == nil {
		err = json.Unmarshal(plain, &e.header)
	}
	if err != nil && e.Manifest.Version <= snapshot.FormatVersion {
		return damaged(err)
	}
	if err := e.Check(); err != nil {
		return err
	}
	if e.ChunkBytes < 1<<20 || int64(len(e.Chunks)) != (e.Size()+e.ChunkBytes-1)/e.ChunkBytes {
		return damaged(errors.New("its chunks do not add up to its files"))
	}
	return nil
}

// open returns a blob whose last read fails unless it has the digest.
func (r repository) open(ctx context.Context, sum digest.Digest) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(context.WithValue(ctx, isBlob{}, true), r.Digest(sum.String()))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// publish seals a header whose chunks are in the registry, and points its tags at it.
func (s *Session) publish(ctx context.Context, h header) (*Entry, error) {
	plain, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	key := s.key()
	encrypted, err := key.Encrypt(plain)
	if err != nil {
		return nil, err
	}
	e := &Entry{header: h, keyID: key.ID(), encrypted: ocispec.Descriptor{MediaType: headerType, Digest: digest.FromBytes(encrypted), Size: int64(len(encrypted))}}
	m := manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: artifactType, Config: e.encrypted, Layers: h.Chunks,
		Annotations: map[string]string{signatureKey: key.Sign(signed, []byte(e.encrypted.Digest))},
	}.encode()
	e.digest = digest.FromBytes(m).String()
	return e, s.put(ctx, static.NewLayer(encrypted, headerType), m, tagsOf(h.Descriptor)...)
}

func (s *Session) put(ctx context.Context, config v1.Layer, m encodedManifest, tags ...string) error {
	ctx, cancel := context.WithTimeout(ctx, documentLimit)
	defer cancel()
	return persistently(ctx, func() error {
		err := s.upload(ctx, config)
		// The first tag tells a later try that all is done.
		for _, tag := range slices.Backward(tags) {
			if err == nil {
				err = s.change(func(p pusher) error { return p.Put(ctx, s.origin.Tag(tag), m) })
			}
		}
		return err
	})
}

type manifest ocispec.Manifest

func (m manifest) encode() encodedManifest {
	encoded, _ := json.Marshal(m) // plain data always encodes
	return encoded
}

type encodedManifest []byte

func (m encodedManifest) RawManifest() ([]byte, error)      { return m, nil }
func (encodedManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
