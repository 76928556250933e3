package devices

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// maxHookMounts is far above the two that NVIDIA's hooks make.
const maxHookMounts = 256

// hookMounts lists the mounts that the spec does not account for, each after its parent.
func (c Created) hookMounts() (made []edit.HookMount, _ error) {
	table, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", c.PID))
	if err != nil {
		return nil, err
	}
	defer table.Close()
	all, err := mountinfo.GetMountsFromReader(table, nil)
	if err != nil {
		return nil, err
	}
	places := map[int]string{}
	for _, m := range all {
		places[m.ID] = m.Mountpoint
	}
	expected := c.expectedMounts()
	isMade := func(path string) bool {
		return slices.ContainsFunc(made, func(m edit.HookMount) bool { return m.Path == path })
	}
	slices.SortStableFunc(all, func(a, b *mountinfo.Info) int { return len(a.Mountpoint) - len(b.Mountpoint) })
	for _, m := range all {
		left, inSpec := expected[m.Mountpoint]
		switch holder, _, _ := c.Mounts.Locate(m.Mountpoint); {
		case holder.Type == "cgroup":
		case left > 0 && !isMade(places[m.Parent]):
			expected[m.Mountpoint]--
		case inSpec, isMade(m.Mountpoint):
			return nil, criu.Refuse("a device's hook has made a mount over or under the one at %.200q; remove that hook", m.Mountpoint)
		case len(made) >= maxHookMounts:
			return nil, criu.Refuse("the devices' hooks have made over %d mounts; remove some", maxHookMounts)
		default:
			mount := edit.HookMount{Path: m.Mountpoint, Parent: places[m.Parent], Type: m.FSType, Flags: flagsOf(m.Options)}
			mount.Content, err = contentOf(fmt.Sprintf("/proc/%d/root", c.PID), mount)
			if err != nil {
				return nil, err
			}
			made = append(made, mount)
		}
	}
	return made, nil
}

// expectedMounts counts the mounts that runc may make at each path.
func (c Created) expectedMounts() map[string]int {
	expected := map[string]int{"/": 1, "/dev/console": 1}
	for _, m := range c.Mounts {
		expected[m.Path]++
	}
	for _, path := range slices.Concat(c.Spec.Linux.MaskedPaths, c.Spec.Linux.ReadonlyPaths) {
		expected[path]++
	}
	return expected
}

var mountFlags = map[string]uint32{
	"ro": unix.MS_RDONLY, "nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC,
	"noatime": unix.MS_NOATIME, "nodiratime": unix.MS_NODIRATIME, "relatime": unix.MS_RELATIME, "nosymfollow": unix.MS_NOSYMFOLLOW,
}

func flagsOf(options string) (flags uint32) {
	for option := range strings.SplitSeq(options, ",") {
		flags |= mountFlags[option]
	}
	if flags&(unix.MS_NOATIME|unix.MS_RELATIME) == 0 {
		flags |= unix.MS_STRICTATIME
	}
	return flags
}

// contentOf is a digest of a tmpfs that can be written to, and "" for any other mount. root is the container's.
func contentOf(root string, m edit.HookMount) (string, error) {
	if m.Type != "tmpfs" || m.Flags&unix.MS_RDONLY != 0 {
		return "", nil
	}
	source, err := securejoin.SecureJoin(root, m.Path)
	if err != nil {
		return "", err
	}
	summary, err := files.SummarizeMetadata(context.Background(), files.Tree{Source: source}, maxDevEntries)
	return summary.Digest, err
}

// CheckUnwritten returns a [criu.Refusal] if the application has changed what a clone gets anew. root is the container's.
func (b Baseline) CheckUnwritten(root string) error {
	for _, m := range b.Mounts {
		if content, err := contentOf(root, m); err != nil || content != m.Content {
			return criu.Refuse("the tmpfs at %.200q was written to, and a clone gets a new one from its device's hook; "+
				"write to an emptyDir", m.Path)
		}
	}
	return nil
}

// External names the hooks' mounts for a dump, which then leaves out what they hold.
func (b Baseline) External() (external []criu.ExternalMount) {
	for _, m := range b.Mounts {
		external = append(external, criu.ExternalMount{Destination: m.Path, Source: m.Path})
	}
	return external
}

// KeepMounts mounts what the hooks have mounted in dir, which it makes. So that outlasts the container, and CRIU can bind it.
// The caller detaches dir, after an error too.
func (c Created) KeepMounts(b Baseline, dir string) (kept []criu.ExternalMount, _ error) {
	if len(b.Mounts) == 0 {
		return nil, nil
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=700"); err != nil {
		return nil, err
	}
	if err := unix.Mount("", dir, "", unix.MS_PRIVATE, ""); err != nil {
		return nil, err
	}
	for i, m := range b.Mounts {
		target := filepath.Join(dir, edit.HookMountKey(i))
		if err := c.keepMount(m.Path, target); err != nil {
			return nil, fmt.Errorf("keep the mount at %q: %w", m.Path, err)
		}
		kept = append(kept, criu.ExternalMount{Destination: edit.HookMountKey(i), Source: target})
	}
	return kept, nil
}

func (c Created) keepMount(path, target string) error {
	mount, err := kernel.ProcessOf(c.PID).CopyMount(path)
	if err != nil {
		return err
	}
	defer mount.Close()
	info, err := mount.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(target, 0o700)
	} else {
		err = os.WriteFile(target, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
