// Package archive carries a snapshot to another node as a file. It is one that checkpointctl reads,
// with a signature and a list of its files in front.
package archive

import (
	_ "crypto/sha256"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// The first two members.
const (
	signatureMember = "rekindle.sig"
	listMember      = "rekindle.json"

	signed keyring.Purpose = "application/vnd.rekindle.export.v1"
)

type list struct {
	snapshot.Descriptor
	// Digests are those of Files.
	Digests []digest.Digest `json:"digests"`
}

// Export signs the archive unless ring is nil.
func Export(w io.Writer, s store.Snapshot, ring keyring.Ring) (err error) {
	var l list
	if l.Descriptor, err = s.Describe(); err != nil {
		return err
	}
	for _, file := range l.Files {
		f, err := os.Open(s.Dir.Path(file))
		if err != nil {
			return err
		}
		sum, err := digest.FromReader(f)
		if f.Close(); err != nil {
			return err
		}
		l.Digests = append(l.Digests, sum)
	}
	encoded, err := json.Marshal(l)
	if err != nil {
		return err
	}
	var signature string
	if ring != nil {
		signature = ring.Current(time.Now()).Sign(signed, encoded)
	}
	return s.Export(w, criu.Note{Name: signatureMember, Content: []byte(signature)}, criu.Note{Name: listMember, Content: encoded})
}
