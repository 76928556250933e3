package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
)

// registryFiles are those that registry_dir may hold.
var registryFiles = []string{"keys", "config.json", "ca.crt"}

// stageRegistryFiles makes the copies that earlier installs have made follow the directory that is given.
func (i *installation) stageRegistryFiles() error {
	if i.RegistryFiles == "" {
		return nil
	}
	if _, err := os.ReadDir(i.RegistryFiles); err != nil {
		return err
	}
	earlier := i.receipt.Secrets
	i.receipt.Secrets = nil
	for _, name := range registryFiles {
		source, path := filepath.Join(i.RegistryFiles, name), filepath.Join(i.cfg.RegistryDir, name)
		_, err := os.Stat(source)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && path == i.cfg.RegistryKeys() {
			_, err = keyring.Load(source) // a rollback would not bring the node's good keys back
		}
		if err != nil {
			return err
		}
		// A copy, unlike a write, shows in no diff.
		i.programs.Copy(path, source, 0o600)
		i.receipt.Secrets = append(i.receipt.Secrets, path)
	}
	for _, path := range earlier {
		if !slices.Contains(i.receipt.Secrets, path) {
			i.programs.Remove(path)
		}
	}
	return nil
}
