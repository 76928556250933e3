package install

import "embed"

// CRDs holds the manifests of this release's resources, in the folder crds.
//
//go:embed crds/*.yaml
var CRDs embed.FS
