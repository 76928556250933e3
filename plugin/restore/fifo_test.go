package restore

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

func TestFIFOImage(t *testing.T) {
	content := bytes.Repeat([]byte("image"), 100_000) // more than a pipe holds
	failure := errors.New("no such namespace")
	for name, read := range map[string]bool{"read": true, "never read": false} {
		t.Run(name, func(t *testing.T) {
			stored, link := filepath.Join(t.TempDir(), "fs-1.img"), filepath.Join(t.TempDir(), "fs-1.img")
			if err := errors.Join(os.WriteFile(stored, content, 0o600), os.Link(stored, link)); err != nil {
				t.Fatal(err)
			}
			var opened atomic.Bool
			fifo, err := serveAsFIFO(link, func() error {
				opened.Store(true)
				return failure
			})
			if err != nil {
				t.Fatal(err)
			}
			if read {
				if got, err := os.ReadFile(link); err != nil || !bytes.Equal(got, content) || !opened.Load() {
					t.Errorf("read %d bytes (%v), and the opening was told: %t", len(got), err, opened.Load())
				}
			}
			if err := fifo.close(); !errors.Is(err, failure) {
				t.Errorf("got %v, want %v", err, failure)
			}
			if _, err := os.Lstat(link); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the FIFO is left: %v", err)
			}
			if got, err := os.ReadFile(stored); err != nil || !bytes.Equal(got, content) {
				t.Errorf("the snapshot's file has %d bytes (%v)", len(got), err)
			}
		})
	}
}
