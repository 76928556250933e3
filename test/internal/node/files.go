package node

import (
	"os"
	"path/filepath"
)

// Files holds the content of configuration files by their paths.
type Files map[string]string

// Files returns the configuration of the network and containerd.
func (c Config) Files() Files {
	files := c.Number.networkFiles()
	files["/etc/containerd/config.toml"] = c.containerdFile()
	return files
}

// Write puts the files under root.
func (f Files) Write(root string) error {
	for path, content := range f {
		if err := WriteConfig(filepath.Join(root, path), content); err != nil {
			return err
		}
	}
	return nil
}

// WriteConfig writes a file under /etc. It replaces a symlink there instead of
// following it, since that may lead to the host's own files.
func WriteConfig(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}
