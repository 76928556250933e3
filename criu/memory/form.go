package memory

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/memory/guard"
)

// maxFormSize is enough for a hundred processes with as many regions as each may have.
const maxFormSize = 128 << 20

// Form says what a restore must add to the images that [Derive] has written.
type Form struct {
	// Guarded are the processes with mapped memory.
	Guarded []guard.Process `json:"guarded"`
	// Copied are their other pages. CRIU needs those in a file of their own, which is not stored, as it would hold them twice.
	Copied []image.Selection `json:"copied"`
}

// FormPath is where the form is kept, among those images.
func FormPath(dir string) string { return filepath.Join(dir, "form.json") }

func (f Form) write(dir string) error {
	data, err := json.Marshal(f)
	if err != nil {
		return err
	}
	if len(data) > maxFormSize {
		return fmt.Errorf("the list of mapped regions takes more than %d MiB", maxFormSize>>20)
	}
	return os.WriteFile(FormPath(dir), data, 0o600)
}

// ReadForm gives an error that is [os.ErrNotExist] for the images of a release that had no guard.
func ReadForm(path string) (form Form, err error) {
	f, err := os.Open(path)
	if err != nil {
		return form, err
	}
	defer f.Close()
	err = json.NewDecoder(io.LimitReader(f, maxFormSize)).Decode(&form)
	return form, err
}

// Narrow leaves CRIU only the pages to copy, in a directory that has the dump with the derived images over it.
// A zero form leaves CRIU all of them.
func (f Form) Narrow(dir string) error {
	for _, pages := range f.Copied {
		if err := pages.Narrow(dir); err != nil {
			return err
		}
	}
	return (&image.Dump{Dir: dir}).Disinherit()
}
