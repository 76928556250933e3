package bundle

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/rekindle-dev/rekindle/test/internal/checkout"
)

// A version must suit a chart, an image's tag and a file's name at once.
var validVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// Dist writes a release into out, and returns the names of its files.
func Dist(ctx context.Context, out, version string, arches []string) (names []string, err error) {
	if !validVersion.MatchString(version) {
		return nil, fmt.Errorf("the version is %q; give one such as 1.2.3 or 1.2.3-rc.1", version)
	}
	unpacked := filepath.Join(out, ".unpacked")
	defer os.RemoveAll(unpacked)
	image := Image{Repository: "rekindle", Version: version}
	for _, arch := range arches {
		b := Bundle{version, arch}
		if err := b.LayOut(ctx, unpacked); err != nil {
			return nil, err
		}
		names = append(names, b.Name()+".tar.gz")
		if err := saveTar(filepath.Join(out, b.Name()+".tar.gz"), unpacked, b.Name()); err != nil {
			return nil, err
		}
		if err := image.Add(arch, unpacked); err != nil {
			return nil, err
		}
	}
	imageName := "rekindle-" + version + "-image.tar"
	chartName := "rekindle-" + version + ".tgz"
	if err := image.Save(filepath.Join(out, imageName)); err != nil {
		return nil, err
	}
	if err := SaveChart(filepath.Join(out, chartName), version); err != nil {
		return nil, err
	}
	names = append(names, imageName, chartName)
	return append(names, "SHA256SUMS"), writeSums(out, names)
}

// SaveChart packages the chart as Helm would.
func SaveChart(file, version string) error {
	root, err := checkout.Root()
	if err != nil {
		return err
	}
	dir := file + ".chart"
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(root, "install", "chart"))); err != nil {
		return err
	}
	description := filepath.Join(dir, "Chart.yaml")
	text, err := os.ReadFile(description)
	text = regexp.MustCompile(`(?m)^(version|appVersion): .*`).ReplaceAll(text, []byte("$1: "+version))
	if err != nil {
		return err
	}
	if err := os.WriteFile(description, text, 0o644); err != nil {
		return err
	}
	for _, linked := range []string{"crds", "admission"} {
		if err := os.Remove(filepath.Join(dir, linked)); err != nil {
			return err
		}
		if err := os.CopyFS(filepath.Join(dir, linked), os.DirFS(filepath.Join(root, "install", linked))); err != nil {
			return err
		}
	}
	return saveTar(file, dir, "rekindle")
}

func writeSums(dir string, names []string) error {
	var sums []byte
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), name)
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o644)
}
