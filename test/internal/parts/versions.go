// Package parts fetches the third-party programs of a node and a cluster.
package parts

// Every version is pinned here, but for programs built from Go modules, which
// test/tools/go.mod pins. Debian serves only the current version of a package,
// so those have a lower bound.
const (
	// ImageSuite is the Debian release that workload images are made of.
	ImageSuite = "trixie"

	// These come from conda-forge, so that generators are tested on a second version beside Debian's.
	RecentJavaVersion = "25.0.2"
	RecentNodeVersion = "26.10.0"
	RecentScripts     = "python=3.14 numpy=2.5 ruby=4.0 openssl=3.6"
	RefusedRuntimes   = "deno=2.8 erlang=29.0"
	OldScripts        = "python=3.9 numpy=1.21 ruby=2.7 openssl=1.1.1"

	guestSuite = "trixie"

	runtimeSuite = "forky"
	criuPackage  = "criu (>= 4.2)"
	runcPackage  = "runc (>= 1.4)"

	kubernetesVersion = "1.34.3"
	etcdVersion       = "3.4.16"
	helmVersion       = "4.2.0"
)

// runcSuites are where a new runc is found until it reaches runtimeSuite.
var runcSuites = []string{"sid", "experimental"}
