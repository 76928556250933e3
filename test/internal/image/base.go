package image

import (
	"archive/tar"
	"context"
	_ "crypto/sha256" // go-digest uses it without importing it
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/debian"
	"github.com/rekindle-dev/rekindle/test/internal/parts"
)

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// searchPath is the variable PATH, as the image sets it.
func (r recipe) searchPath() string {
	if r.usesConda() {
		return "PATH=" + condaPrefix + "/bin:" + systemPath
	}
	return "PATH=" + systemPath
}

var commonPackages = []string{
	"base-files", "base-passwd", "bash", "coreutils", "dash", "findutils", "grep", "hostname", "libc-bin", "procps", "sed",
}

const commonSetup = `
	cp /usr/share/base-passwd/passwd.master /etc/passwd
	cp /usr/share/base-passwd/group.master /etc/group
	ln -s /run /var/run
	rm -rf /usr/share/doc /usr/share/info /usr/share/locale /usr/share/man
`

// baseLayer returns the recipe's Debian layer. Only the first call needs the network.
func (r recipe) baseLayer(ctx context.Context, name Name) (blob, error) {
	selection := debian.Selection{Suite: parts.ImageSuite, Packages: slices.Concat(commonPackages, r.packages)}
	setup := commonSetup + r.setup + "\nldconfig"
	shortName := name.short()
	if len(r.packages) == 0 && r.setup == "" {
		shortName = "common" // one layer, which containerd also unpacks only once
	}
	dir, err := cache.Entry{
		Name:   "image-" + shortName,
		Inputs: []string{selection.String(), setup},
		Doing:  fmt.Sprintf("making the base of %s from Debian", name),
		Fill: func(ctx context.Context, draft cache.Draft) error {
			root := filepath.Join(draft.Scratch, "root")
			if err := selection.Unpack(ctx, root, draft.Scratch); err != nil {
				return err
			}
			script := command.New(ctx, "/usr/bin/dash", "-ec", setup)
			script.SysProcAttr.Chroot = root
			script.Dir = "/"
			script.Env = []string{"PATH=" + systemPath}
			if err := command.Run(script); err != nil {
				return err
			}
			return saveLayer(root, draft.Dir)
		},
	}.Get(ctx)
	if err != nil {
		return blob{}, err
	}
	return loadLayer(dir)
}

// saveLayer leaves the layer uncompressed, which makes every import quicker.
func saveLayer(root, dir string) error {
	file, err := os.Create(filepath.Join(dir, "layer.tar"))
	if err != nil {
		return err
	}
	defer file.Close()
	digester := digest.Canonical.Digester()
	archive := tar.NewWriter(io.MultiWriter(file, digester.Hash()))
	if err := archive.AddFS(os.DirFS(root)); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "digest"), []byte(digester.Digest()), 0o644)
}

func loadLayer(dir string) (blob, error) {
	sum, err := os.ReadFile(filepath.Join(dir, "digest"))
	if err != nil {
		return blob{}, err
	}
	layer := filepath.Join(dir, "layer.tar")
	info, err := os.Stat(layer)
	if err != nil {
		return blob{}, err
	}
	return blob{
		digest: digest.Digest(sum),
		size:   info.Size(),
		open:   func() (io.ReadCloser, error) { return os.Open(layer) },
	}, nil
}
