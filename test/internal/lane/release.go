package lane

import (
	"context"
	"os"
	"path/filepath"
	"runtime"

	"github.com/rekindle-dev/rekindle/test/internal/bundle"
	"github.com/rekindle-dev/rekindle/test/internal/image"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
)

// The versions that an environment builds the checkout as. Only the VM lane has the second.
const (
	Version     = "0.0.1-test"
	NextVersion = "0.0.2-test"
	// Repository is that of their images.
	Repository = "rekindle.test/rekindle"
)

// BundleDir is where a machine has a version unpacked.
func BundleDir(m machine.Machine, version string) string {
	return filepath.Join(m.Dir, "bundles", version)
}

func (l Lane) versions() []string {
	if l == VM {
		return []string{Version, NextVersion}
	}
	return []string{Version}
}

func unpackBundles(ctx context.Context, m machine.Machine, lane Lane) error {
	for _, version := range lane.versions() {
		if err := (bundle.Bundle{Version: version, Arch: runtime.GOARCH}).LayOut(ctx, BundleDir(m, version)); err != nil {
			return err
		}
	}
	return nil
}

// Release imports a version's image, inside the environment, and returns the path of its chart.
func Release(ctx context.Context, m machine.Machine, version string) (chart string, err error) {
	dir := BundleDir(m, version)
	archive := dir + ".tar"
	built := bundle.Image{Repository: Repository, Version: version, Uncompressed: true}
	defer os.Remove(archive)
	if err := built.Add(runtime.GOARCH, dir); err != nil {
		return "", err
	}
	if err := built.Save(archive); err != nil {
		return "", err
	}
	if err := bundle.SaveChart(dir+".tgz", version); err != nil {
		return "", err
	}
	return dir + ".tgz", image.ImportArchive(ctx, archive)
}
