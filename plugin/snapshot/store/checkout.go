package store

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// Checkout is one container's own view of a snapshot. It is made of hard links, so it costs no
// space and is unharmed by the snapshot's removal.
type Checkout string

// Checkout returns a container's checkout, which need not exist.
func (s Store) Checkout(containerID string) Checkout {
	return Checkout(s.path("containers", filepath.Base(containerID)))
}

// Checkouts lists the IDs of the containers that have one.
func (s Store) Checkouts() ([]string, error) { return disk.Names(s.path("containers")) }

// PagesDir is mounted at settings.PagesMountPoint.
func (c Checkout) PagesDir() string { return filepath.Join(string(c), "pages") }

// Dir is laid out like the snapshot, with the images to restore in Images. It serves as CRIU's work directory.
func (c Checkout) Dir() Dir { return Dir(filepath.Join(string(c), "restore")) }

// SleepDir holds the memory of the container's pod while that sleeps. No container sees it.
func (c Checkout) SleepDir() string { return filepath.Join(string(c), "sleep") }

// Create makes the checkout, empty.
func (c Checkout) Create() error { return os.MkdirAll(c.PagesDir(), 0o700) }

// Remove removes the checkout.
func (c Checkout) Remove() error {
	if err := c.Trim(); err != nil {
		return err
	}
	return os.RemoveAll(string(c))
}

// Fill verifies a snapshot and links in its tar files. linkImages adds the images, in the mapped form or as they were dumped.
func (c Checkout) Fill(s Snapshot, mapped bool) (linkImages func() error, _ error) {
	listed, err := s.verified(false)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.Dir().Images(), 0o700); err != nil {
		return nil, err
	}
	tars, images := links{}, links{}
	for _, file := range listed {
		source := s.Dir.file(file.Name)
		name := filepath.Base(source)
		image := filepath.Join(c.Dir().Images(), name)
		switch {
		case filepath.Dir(source) == s.Dir.MappedImages() && mapped:
			images[image] = source
		case filepath.Dir(source) == s.Dir.Images() && images[image] == "":
			images[image] = source // unless the mapped form has its own
		case filepath.Ext(name) == ".tar":
			tars[c.Dir().file(name)] = source
		}
	}
	if mapped {
		for _, path := range s.pagePaths() {
			images[filepath.Join(c.PagesDir(), filepath.Base(path))] = path
		}
	}
	return images.make, tars.make()
}

// links has the source of each hard link, by the link's path.
type links map[string]string

func (l links) make() error {
	for link, source := range l {
		if err := os.Link(source, link); err != nil {
			return err
		}
	}
	return nil
}

// pagePaths lists the files that clones map.
func (s Snapshot) pagePaths() (paths []string) {
	for _, name := range s.PageFiles {
		paths = append(paths, filepath.Join(s.Dir.Images(), filepath.Base(name)))
	}
	return paths
}

// Trim removes all but the page files, which is all that a running container needs.
func (c Checkout) Trim() error { return c.Dir().remove() }

// Empty undoes Fill, and any sleep. PagesDir itself stays, because the container's spec mounts it.
func (c Checkout) Empty() error {
	names, err := disk.Names(c.PagesDir())
	for _, name := range names {
		err = errors.Join(err, os.Remove(filepath.Join(c.PagesDir(), name)))
	}
	return errors.Join(err, c.Trim(), os.RemoveAll(c.SleepDir()))
}
