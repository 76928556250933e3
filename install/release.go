package install

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/rekindle-dev/rekindle/criu/gpu"
	"github.com/rekindle-dev/rekindle/install/internal/change"
	"github.com/rekindle-dev/rekindle/install/internal/host"
)

const (
	daemonUnit host.Unit = "rekindled.service"

	unitPath    = "/etc/systemd/system/" + string(daemonUnit)
	unitLink    = "/etc/systemd/system/multi-user.target.wants/" + string(daemonUnit)
	commandLink = "/usr/local/bin/rekindle"
	// bundledCRIU is within a release.
	bundledCRIU = "criu/criu"
)

//go:embed rekindled.service
var unitText string

// A prefix holds each release in a directory of its own, so that one rename of a symlink moves the
// node from one whole release to another.
type prefix string

func (p prefix) releases() string { return filepath.Join(string(p), "releases") }

func (p prefix) holds(path string) bool { return strings.HasPrefix(path, string(p)+"/") }

// current returns a path that holds across upgrades, as running containers need it to.
func (p prefix) current(within ...string) string {
	return filepath.Join(string(p), "current", filepath.Join(within...))
}

// A release is the files to install, by their paths within it.
type release struct {
	// id is a digest of the files' names and content.
	id    string
	files []releaseFile
	// criu is where the bundle's CRIU is now, if it has one.
	criu string
}

type releaseFile struct {
	name, source string
	mode         fs.FileMode
}

// readRelease takes the programs from dir, and what a bundle has beside it.
func readRelease(dir string) (r release, err error) {
	if dir == "" {
		self, err := os.Executable()
		if err != nil {
			return r, err
		}
		dir = filepath.Dir(self)
	}
	for _, program := range []string{"rekindle", "rekindle-runtime", "rekindled"} {
		source := filepath.Join(dir, program)
		if _, err := os.Stat(source); err != nil {
			return r, fmt.Errorf("%s is not in %s; unpack the whole bundle, or `go install` all of the commands", program, dir)
		}
		r.files = append(r.files, releaseFile{"bin/" + program, source, 0o755})
	}
	// Only `gpu: Checkpoint` needs the helper, and the doctor tells a node with a GPU that lacks it.
	if _, err := os.Stat(filepath.Join(dir, gpu.HelperName)); err == nil {
		r.files = append(r.files, releaseFile{"bin/" + gpu.HelperName, filepath.Join(dir, gpu.HelperName), 0o755})
	}
	bundle := filepath.Join(dir, "..")
	if _, err := os.Stat(filepath.Join(bundle, "criu/lib/criu")); err == nil {
		r.criu = filepath.Join(bundle, bundledCRIU)
		if err := errors.Join(r.addTree(bundle, "criu"), r.addTree(bundle, "licenses")); err != nil {
			return r, fmt.Errorf("%w; unpack the whole bundle", err)
		}
	}
	all := digest.Canonical.Digester()
	for _, file := range r.files {
		sum, err := change.Sum(file.source)
		if err != nil {
			return r, err
		}
		fmt.Fprintln(all.Hash(), file.name, sum)
	}
	r.id = all.Digest().Encoded()[:12]
	return r, nil
}

func (r *release) addTree(bundle, top string) error {
	return fs.WalkDir(os.DirFS(bundle), top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file := releaseFile{name, filepath.Join(bundle, name), 0o644}
		info, err := os.Stat(file.source)
		if err == nil && info.Mode()&0o100 != 0 {
			file.mode = 0o755
		}
		r.files = append(r.files, file)
		return err
	})
}

// prune removes every release but one, which may be "". Processes keep the files that they have open.
func (p prefix) prune(files *change.Set, keep string) (err error) {
	dirs, _ := files.Glob(filepath.Join(p.releases(), strings.Repeat("[0-9a-f]", 12))) // the pattern is valid
	for _, dir := range dirs {
		if filepath.Base(dir) != keep {
			err = errors.Join(err, os.RemoveAll(filepath.Join(files.Resolve(p.releases()), filepath.Base(dir))))
		}
	}
	return err
}
