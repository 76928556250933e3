package testenv

import "github.com/rekindle-dev/rekindle/test/internal/image"

// GoBuildsImage has the workload generators-go from an older and a newer Go, and with libraries that make IDs.
var GoBuildsImage = image.GoBuilds
