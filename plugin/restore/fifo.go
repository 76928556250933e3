package restore

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A fifoFile is a small file that tells when CRIU has come to it, and holds it up. It can be read once.
type fifoFile struct {
	path   string
	served chan error
}

// serveAsFIFO replaces the checkout's link to an image. Its reader gets the content once opened has returned.
func serveAsFIFO(path string, opened func() error) (fifoFile, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return fifoFile{}, err
	}
	if err := os.Remove(path); err != nil {
		return fifoFile{}, err
	}
	return newFIFO(path, func() ([]byte, error) { return content, opened() })
}

// newFIFO calls content once the file has a reader.
func newFIFO(path string, content func() ([]byte, error)) (fifoFile, error) {
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return fifoFile{}, &os.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	fifo := fifoFile{path: path, served: make(chan error, 1)}
	go func() { fifo.served <- fifo.serve(content) }()
	return fifo, nil
}

func (f fifoFile) serve(content func() ([]byte, error)) error {
	writer, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer writer.Close()
	data, contentErr := content()
	_, err = writer.Write(data) // even after an error, which CRIU's own would hide
	return errors.Join(contentErr, err)
}

// close reads what CRIU has not, as when it failed early, and removes the FIFO.
func (f fifoFile) close() error {
	// With a writer of its own, the reader waits for none, and finds no end of file.
	reader, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer reader.Close()
	go io.Copy(io.Discard, reader) //nolint:errcheck // it ends with the error of a closed file
	return errors.Join(<-f.served, os.Remove(f.path))
}
