package install

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/rekindle-dev/rekindle/install/internal/change"
)

const (
	receiptPath   = "/etc/rekindle/install.json"
	receiptFormat = 1
	defaultPrefix = "/opt/rekindle"
)

// A receipt records what was put in, for the next install and for the uninstall. Later and earlier
// releases read it, so a field is only ever added.
type receipt struct {
	Format           int    `json:"format"`
	Prefix           string `json:"prefix"`
	DefaultRuntime   bool   `json:"defaultRuntime,omitempty"`
	ContainerdConfig string `json:"containerdConfig"`
	ContainerdUnit   string `json:"containerdUnit,omitempty"`

	Containerd change.Journal `json:"containerd"`
	Settings   change.Journal `json:"settings"`
	// Secrets are the files that were copied into registry_dir.
	Secrets []string `json:"secrets,omitempty"`
	// Dirs are the directories that an install has made.
	Dirs []string `json:"dirs,omitempty"`
}

// readReceipt returns a zero receipt for a node that has none.
func readReceipt(files *change.Set) (r receipt, err error) {
	if !files.Exists(receiptPath) {
		return r, nil
	}
	text, err := files.Read(receiptPath)
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(text, &r)
	if err == nil {
		err = checkPrefix(r.Prefix)
	}
	switch {
	case r.Format > receiptFormat:
		return r, fmt.Errorf("%s is from a later release; uninstall with that one first", receiptPath)
	case err != nil:
		return r, fmt.Errorf("%s is damaged (%w); remove it, and install again", receiptPath, err)
	}
	return r, nil
}

func (j *job) writeReceipt() {
	j.receipt.Format = receiptFormat
	j.receipt.Containerd, j.receipt.Settings = j.config.Journal, j.settings.Journal
	text, _ := json.MarshalIndent(j.receipt, "", "  ") // plain data always encodes
	j.files.Write(receiptPath, append(text, '\n'))
}

var plainPath = regexp.MustCompile(`^(/[\w.+-]+)+$`)

// checkPrefix keeps out what would mean something in a unit file.
func checkPrefix(prefix string) error {
	if !plainPath.MatchString(prefix) || filepath.Clean(prefix) != prefix {
		return fmt.Errorf("the prefix is %q; give an absolute path of letters, digits, '.', '+', '-' and '_'", prefix)
	}
	return nil
}
