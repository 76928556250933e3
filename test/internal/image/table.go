// Package image builds the test images without Docker, and imports them into containerd.
package image

import (
	"archive/tar"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// A Name is an image's reference.
type Name string

// The images that can be built.
const (
	Pause     = "rekindle.test/pause:latest"
	Workloads = "rekindle.test/workloads:latest"
	Java      = "rekindle.test/java:latest"
	Node      = "rekindle.test/node:latest"
	Scratch   = "rekindle.test/scratch:latest"
	Servers   = "rekindle.test/servers:latest"
	Torch     = "rekindle.test/torch:latest"
	TorchCUDA = "rekindle.test/torch-cuda:latest"
)

// A recipe makes a Debian layer, if it has packages, under a thin layer from the checkout.
type recipe struct {
	packages []string
	// setup is a shell script that stands in for the packages' install scripts.
	setup string
	// conda makes a layer on top of that, whose programs come first on PATH.
	conda condaSet
	// condaSetup are shell scripts that run on the host, in that layer's prefix.
	condaSetup []string
	// app is a folder of the checkout, copied to /app.
	app string
	// programs matches folders of the checkout. Those that hold a Go main
	// package are built into /usr/local/bin.
	programs string
	// extra adds to the thin layer what the fields above cannot say.
	extra   func(context.Context, *tar.Writer) error
	command []string
	volumes []string
}

var recipes = map[Name]recipe{
	Pause: {
		programs: "test/internal/image/pause",
		command:  []string{"/usr/local/bin/pause"},
	},
	Workloads: {
		packages: []string{"python3", "python3-numpy", "python3-sklearn", "libjemalloc2", "libmimalloc3"},
		// Without bytecode, every cold start would pay for compiling it.
		setup: `
			for library in /usr/lib/*/blas/*.so.3 /usr/lib/*/lapack/*.so.3; do
				ln -s "$library" "${library%/*/*}/"
			done
			cd /usr/lib/python3/dist-packages
			find scipy sklearn -type d -name tests -prune -exec rm -r {} +
			python3 -m compileall -q -x /tests/ /usr/lib/python3*`,
		app:      "test/workloads/python",
		programs: "test/workloads/*",
		command:  []string{"python3"},
	},
	Java: {
		packages: []string{"default-jdk-headless"},
		setup: `
			ln -s /usr/lib/jvm/default-java/bin/* /usr/bin/
			rm -r /usr/lib/jvm/default-java/jmods`,
		app:     "test/workloads/java",
		command: []string{"java"},
	},
	Node: {
		packages: []string{"nodejs"},
		app:      "test/workloads/node",
		command:  []string{"node"},
	},
	Servers: {
		packages: []string{
			"gunicorn", "nginx", "redis-server", "redis-tools", "tomcat10", "default-jre-headless", "tini", "dumb-init",
			// These are here for their generators.
			"android-libboringssl", "libbsd0", "libgcrypt20", "libgnutls30t64", "libmbedcrypto16", "libsodium23", "perl-base",
			"musl",
		},
		setup: `
			ln -s /usr/lib/jvm/default-java/bin/java /usr/bin/
			mkdir -p /var/lib/nginx /var/log/nginx /volume/directory /tomcat/logs /tomcat/temp /tomcat/webapps/ROOT
			cp -r /usr/share/tomcat10/etc /tomcat/conf
			for name in changed deleted kept directory/deleted; do echo image > /volume/$name; done`,
		app:     "test/workloads/python",
		command: []string{"python3"},
		volumes: []string{"/volume"},
	},
	Torch: {
		conda: condaSet{
			packages: []string{"python=3.13", "pytorch=2.*=cpu_generic*"},
			unneeded: []string{"lib/lib*san.so*", "lib/python*/site-packages/torch/include"},
		},
		packages: []string{"libcrypt1"},
		app:      "test/workloads/python",
		command:  []string{"python3"},
	},
	TorchCUDA: {
		conda: condaSet{
			packages: []string{"python=3.13", "pytorch=2.*=cuda*_generic*"},
			unneeded: []string{"lib/lib*san.so*", "lib/python*/site-packages/torch/include"},
		},
		packages: []string{"libcrypt1"},
		app:      "test/workloads/python",
		command:  []string{"python3"},
	},
	Scratch: {
		programs: "test/workloads/*",
	},
	Programs: programsRecipe,
	Jupyter:  jupyterRecipe,
	DotNet:   dotNetRecipe,
}

func (n Name) recipe() (recipe, error) {
	if r, ok := recipes[n]; ok {
		return r, nil
	}
	if r, ok := runtimes[n]; ok {
		return r, nil
	}
	return recipe{}, fmt.Errorf("no image %q: there are %v and %v", n, slices.Sorted(maps.Keys(recipes)), Runtimes())
}

func (n Name) short() string {
	short, _, _ := strings.Cut(path.Base(string(n)), ":")
	return short
}

func (r recipe) usesConda() bool { return len(r.conda.packages) > 0 }
