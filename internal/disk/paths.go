package disk

import "path/filepath"

// Contains reports whether path is dir or lies below it, going by their names alone. An empty dir has every local path.
func Contains(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}
