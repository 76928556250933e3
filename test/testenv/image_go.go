package testenv

import "github.com/rekindle-dev/rekindle/test/internal/image"

// OlderGoImage has the workload generators-go, built with Go 1.21.
var OlderGoImage = image.OlderGo
