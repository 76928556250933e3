package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/install/internal/change"
	"github.com/rekindle-dev/rekindle/install/internal/containerd"
	"github.com/rekindle-dev/rekindle/install/internal/host"
)

// A job is one install or uninstall.
type job struct {
	Options
	receipt receipt
	// files are Rekindle's own. containerd's are changed apart, in config.
	files    *change.Set
	settings settings
	layout   containerd.Layout
	config   *containerd.Config
	// containerd is nil for an image.
	containerd *host.Containerd
}

// run does work with the root to itself.
func run(o Options, work func(*job) error) error {
	if o.Root == "" && os.Geteuid() != 0 {
		return errors.New("this changes the node, so run it as root, or name an image with --root")
	}
	root, err := filepath.Abs(cmp.Or(o.Root, "/"))
	if err != nil {
		return err
	}
	lock, err := os.OpenFile(root, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return fmt.Errorf("%w; give --root a directory that exists", err)
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("another install or uninstall is at work on %s; try again when it has ended", root)
	}
	j := &job{Options: o, files: change.New(root)}
	if j.receipt, err = readReceipt(j.files); err != nil {
		return err
	}
	j.settings = settings{change.Editor{Set: j.files.Clone(), Journal: j.receipt.Settings}.Clone()}
	defer func() {
		if j.containerd != nil {
			j.containerd.Close()
		}
	}()
	return work(j)
}

func (j *job) say(format string, args ...any) { fmt.Fprintf(j.Out, format+"\n", args...) }

func (j *job) prefix() prefix { return prefix(cmp.Or(j.receipt.Prefix, defaultPrefix)) }

// openContainerd finds containerd, if the node is live, and its config.
func (j *job) openContainerd(ctx context.Context) (err error) {
	path := cmp.Or(j.ContainerdConfig, j.receipt.ContainerdConfig)
	if j.Root == "" {
		if j.containerd, err = host.Connect(ctx, j.sockets()...); err != nil {
			return fmt.Errorf("%w; start it, name its socket with --set containerd_socket=PATH, or change only the files with --root /", err)
		}
		path = cmp.Or(path, j.containerd.Config())
	}
	if path != "" && !filepath.IsAbs(path) {
		return fmt.Errorf("--containerd-config is %q; give an absolute path, as the node sees it", path)
	}
	j.layout = containerd.FindLayout(j.files, path)
	if earlier := j.receipt.ContainerdConfig; earlier != "" && earlier != j.layout.Config {
		return fmt.Errorf("the handler is in %s; uninstall first to move it", earlier)
	}
	j.receipt.ContainerdConfig, j.receipt.ContainerdUnit = j.layout.Config, cmp.Or(j.ContainerdUnit, j.receipt.ContainerdUnit)
	if j.receipt.ContainerdUnit != "" {
		j.layout.Units = []string{j.receipt.ContainerdUnit}
	}
	j.config, err = containerd.Open(j.files, j.layout.Config, j.receipt.Containerd)
	return err
}

func (j *job) sockets() (sockets []string) {
	if cfg, _ := j.settings.load(); j.settings.has("containerd_socket") { // a mistake elsewhere is reported later
		return []string{cfg.ContainerdSocket}
	}
	for _, layout := range containerd.Layouts() {
		sockets = append(sockets, layout.Socket)
	}
	return slices.Compact(sockets)
}

// showDiff is all that a dry run does.
func (j *job) showDiff(sets ...*change.Set) {
	var diff string
	for _, set := range sets {
		diff += set.Diff()
	}
	fmt.Fprint(j.Out, cmp.Or(diff, "No file would change.\n"))
}
