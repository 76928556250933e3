package registry

import (
	"bufio"
	"errors"
	"io"
	"os"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// chunking says how a push cuts a snapshot. A pull goes by the header instead.
type chunking struct{ leastBytes, mostChunks int64 }

// ECR is known to take 500 layers, and documents no number. At half of that, the largest snapshot has chunks of 1 GiB.
var usualChunking = chunking{leastBytes: 32 << 20, mostChunks: 256}

func (c chunking) chunkBytes(snapshotBytes int64) int64 {
	return max(c.leastBytes, (snapshotBytes+c.mostChunks-1)/c.mostChunks)
}

// A piece is the part of a file that lies in one chunk.
type piece struct {
	file         snapshot.File
	offset, size int64
}

// cut divides files, laid end to end, into chunks.
func cut(files []snapshot.File, chunkBytes int64) (chunks [][]piece) {
	var room int64
	for _, file := range files {
		for offset := int64(0); offset < file.Size; {
			if room == 0 {
				chunks = append(chunks, nil)
				room = chunkBytes
			}
			size := min(room, file.Size-offset)
			chunks[len(chunks)-1] = append(chunks[len(chunks)-1], piece{file, offset, size})
			offset += size
			room -= size
		}
	}
	return chunks
}

// cutApart gives each large file chunks of its own, which then do not depend on the other files.
func cutApart(files []snapshot.File, chunkBytes int64) (chunks [][]piece) {
	var small []snapshot.File
	for _, file := range files {
		if file.Size < chunkBytes/4 {
			small = append(small, file)
		} else {
			chunks = append(chunks, cut([]snapshot.File{file}, chunkBytes)...)
		}
	}
	return append(chunks, cut(small, chunkBytes)...)
}

const (
	copyBufferBytes = 256 << 10
	// windowBytes bounds what a chunk makes a node keep in memory.
	windowBytes = 1 << 20
)

// chunk is some pieces of a snapshot's directory, and the identity that they travel under.
type chunk struct {
	pieces   []piece
	dir      store.Dir
	identity *age.X25519Identity
}

func (c chunk) sum() (digest.Digest, error) {
	sum := digest.Canonical.Digester()
	err := c.copyTo(sum.Hash())
	return sum.Digest(), err
}

func (c chunk) copyTo(to io.Writer) error {
	buffer := make([]byte, copyBufferBytes)
	for _, p := range c.pieces {
		if err := p.read(c.dir, to, buffer); err != nil {
			return err
		}
	}
	return nil
}

func (c chunk) pack(to io.Writer) error {
	buffered := bufio.NewWriterSize(to, copyBufferBytes)
	encrypted, err := age.Encrypt(buffered, c.identity.Recipient())
	if err != nil {
		return err
	}
	compressed, err := zstd.NewWriter(encrypted, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(windowBytes), zstd.WithEncoderCRC(false)) // age has a checksum of its own
	if err != nil {
		return err
	}
	if err := c.copyTo(compressed); err != nil {
		return err
	}
	if err := compressed.Close(); err != nil {
		return err
	}
	if err := encrypted.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

// unpack streams. zstd sees only what age has authenticated, with an identity that the signature covers.
func (c chunk) unpack(body io.Reader) error {
	compressed, err := age.Decrypt(body, c.identity)
	if err != nil {
		return err
	}
	plain, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8*windowBytes))
	if err != nil {
		return err
	}
	defer plain.Close()
	for _, p := range c.pieces {
		if err := p.write(c.dir, plain); err != nil {
			return err
		}
	}
	extra, err := io.CopyN(io.Discard, plain, 1)
	if extra > 0 {
		return errors.New("it unpacks to more than it declares")
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	// The digest is checked by the read that finds the end.
	_, err = io.Copy(io.Discard, body)
	return err
}

var errShort = errors.New("it is shorter than it declares")

func (p piece) read(dir store.Dir, to io.Writer, buffer []byte) error {
	f, err := os.Open(dir.Path(p.file))
	if err != nil {
		return err
	}
	defer f.Close()
	copied, err := io.CopyBuffer(struct{ io.Writer }{to}, io.NewSectionReader(f, p.offset, p.size), buffer)
	if err == nil && copied < p.size {
		return errShort
	}
	return err
}

func (p piece) write(dir store.Dir, from io.Reader) error {
	f, err := os.OpenFile(dir.Path(p.file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	err = disk.Fill(f, p.offset, p.size, from)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errShort
	}
	// The disk works beside the download, so that the commit has little left to wait for.
	_ = unix.SyncFileRange(int(f.Fd()), p.offset, p.size, unix.SYNC_FILE_RANGE_WRITE)
	return errors.Join(err, f.Close())
}
