package image

import (
	"maps"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/test/internal/parts"
)

// Images with another version of a runtime than Debian's.
const (
	RecentJava = "rekindle.test/recent-java:latest"
	RecentNode = "rekindle.test/recent-node:latest"
	// RecentScripts and OldScripts have Python, NumPy, Ruby and OpenSSL.
	RecentScripts = "rekindle.test/recent-scripts:latest"
	OldScripts    = "rekindle.test/old-scripts:latest"
	// Refused has runtimes whose generators are not reseeded.
	Refused = "rekindle.test/refused:latest"
)

// runtimes are the images that generators are tested on. A file of this package adds one with addRuntime.
var runtimes = map[Name]recipe{
	RecentJava: {
		conda: condaSet{
			packages: []string{"openjdk=" + parts.RecentJavaVersion, "libzlib", "libgcc", "libstdcxx"},
			exact:    true, // the rest is for drawing windows
			unneeded: []string{"lib/jvm/jmods", "lib/jvm/lib/src.zip", "lib/jvm/lib/ct.sym", "lib/lib*san.so*"},
		},
		app:     "test/workloads/java",
		command: []string{"java"},
	},
	RecentScripts: scripts(parts.RecentScripts),
	OldScripts:    scripts(parts.OldScripts),
	Refused: {
		conda: condaSet{
			packages: append(strings.Fields(parts.RefusedRuntimes), "libgcc", "libstdcxx", "libzlib", "ncurses", "openssl"),
			exact:    true,
			unneeded: []string{"lib/lib*san.so*", "lib/erlang/lib/*/src", "lib/erlang/lib/*/doc", "lib/erlang/lib/*/examples"},
		},
		command: []string{"deno"},
	},
	RecentNode: {
		conda: condaSet{
			packages: []string{"nodejs=" + parts.RecentNodeVersion},
			unneeded: []string{"lib/node_modules", "lib/lib*san.so*"},
		},
		app:     "test/workloads/node",
		extra:   addNodePackages,
		command: []string{"node"},
	},
}

func scripts(packages string) recipe {
	return recipe{
		packages: []string{"libcrypt1"}, // the old Ruby expects it of the system
		conda: condaSet{
			packages: strings.Fields(packages),
			unneeded: []string{
				"lib/lib*san.so*", "lib/tcl*", "lib/tk*", "lib/python*/idlelib", "lib/python*/ensurepip", "lib/python*/site-packages/pip",
				"lib/python*/site-packages/numpy/*/tests", "share/ri",
			},
		},
		command: []string{"python3"},
	}
}

func addRuntime(name Name, r recipe) Name {
	runtimes[name] = r
	return name
}

// Runtimes lists the images that generators are tested on.
func Runtimes() []Name { return slices.Sorted(maps.Keys(runtimes)) }
