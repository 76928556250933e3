package install

import (
	"embed"
	"io/fs"
)

//go:embed crds/*.yaml
var crdFiles embed.FS

// CRDs returns the manifests of this release's resources.
func CRDs() (manifests [][]byte) {
	names, _ := fs.Glob(crdFiles, "crds/*") // embedded files can always be read
	for _, name := range names {
		manifest, _ := crdFiles.ReadFile(name)
		manifests = append(manifests, manifest)
	}
	return manifests
}
