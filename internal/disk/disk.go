// Package disk replaces files whole, and reads, writes and locks the JSON records that Rekindle's processes share.
//
// One rule says what waits for the disk. A record does not: it goes with a boot or can be made again, and a
// restore writes some. Any other file does, with its directory, so that it survives a power cut.
package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// ErrMalformed is wrapped by the error for a record that was read whole, and cannot be decoded.
var ErrMalformed = errors.New("malformed record")

// Lost reports whether err shows a file to be missing or malformed. Any other error may pass, and
// says nothing about the file.
func Lost(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, ErrMalformed)
}

// Read decodes the record at path.
func Read[T any](path string) (T, error) {
	var record T
	data, err := os.ReadFile(path)
	if err != nil {
		return record, err
	}
	if err := json.Unmarshal(data, &record); err != nil {
		return record, fmt.Errorf("%w %s: %w", ErrMalformed, path, err)
	}
	return record, nil
}

// Write replaces the record at path, without waiting for the disk. Only root can read it.
func Write[T any](path string, record T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return replace(path, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// Names lists a directory. One that does not exist yet is empty.
func Names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}
