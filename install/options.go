// Package install puts Rekindle on a node or into its image, and takes it off again.
package install

import (
	"io"
	"time"
)

// Options are those of [Install] and [Uninstall]. One that is left out keeps its value from the last install.
type Options struct {
	// Root is the directory of an image. Without it the node is live, and its services are restarted.
	Root   string
	DryRun bool
	// Timeout is how long a service has to come back.
	Timeout time.Duration
	// Out takes the report.
	Out io.Writer

	// ContainerdConfig and ContainerdUnit are found out if they are empty.
	ContainerdConfig, ContainerdUnit string

	// From is the directory of the programs to install. The default is that of this one.
	From string
	// Prefix is where they go.
	Prefix         string
	DefaultRuntime *bool
	// Settings are keys of the daemon's config, each as key=value.
	Settings []string
	// RegistryFiles is a directory whose files go into registry_dir.
	RegistryFiles string
	// ByChart makes Settings replace those of the chart's last install.
	ByChart bool

	// Purge has an uninstall remove the snapshots too.
	Purge bool
}
