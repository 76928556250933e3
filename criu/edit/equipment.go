package edit

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/mnt"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
)

// Equipment is what runc and a device's hooks make in a container, beside the files of its root.
type Equipment struct {
	// Dev has each directory before what is in it.
	Dev    []DevEntry  `json:"dev,omitempty"`
	Mounts []HookMount `json:"mounts,omitempty"`
}

// A DevEntry is a file below /dev, with the fields of a tar.
type DevEntry struct {
	Name  string `json:"name"`
	Type  byte   `json:"type"`
	Mode  int64  `json:"mode"`
	UID   int    `json:"uid,omitempty"`
	GID   int    `json:"gid,omitempty"`
	Link  string `json:"link,omitempty"`
	Major int64  `json:"major,omitempty"`
	Minor int64  `json:"minor,omitempty"`
	Data  []byte `json:"data,omitempty"`
}

// DevEntryOf leaves out the times.
func DevEntryOf(h *tar.Header, data []byte) DevEntry {
	entry := DevEntry{
		Name: path.Clean(h.Name), Type: h.Typeflag, Mode: h.Mode & 0o7777, UID: h.Uid, GID: h.Gid,
		Link: h.Linkname, Major: h.Devmajor, Minor: h.Devminor,
	}
	if h.Typeflag == tar.TypeGNUSparse {
		entry.Type = tar.TypeReg
	}
	if len(data) > 0 {
		entry.Data = data
	}
	return entry
}

// A HookMount is one that a hook has made.
type HookMount struct {
	// Parent is the path of the mount that Path is in.
	Path   string `json:"path"`
	Parent string `json:"parent"`
	Type   string `json:"type"`
	Flags  uint32 `json:"flags"`
	// Content is a digest of a tmpfs that can be written to.
	Content string `json:"content,omitempty"`
}

// HookMountKey is the name by which CRIU looks for the source of a clone's HookMount.
func HookMountKey(index int) string { return fmt.Sprint("hook-", index) }

// Reequip puts the clone's own equipment in place of its source's, in the dump in dir. It comes before [Premount].
func Reequip(dir string, source, own Equipment) error {
	tables, err := image.Glob(dir, "mountpoints")
	if err != nil {
		return err
	}
	if len(tables) != 1 {
		return fmt.Errorf("the dump has %d mount namespaces", len(tables))
	}
	mounts, err := image.ReadEntries(tables[0], &mnt.MntEntry{})
	if err != nil {
		return err
	}
	if dev := topMount(mounts, "/dev"); dev.GetFstype() == uint32(mnt.Fstype_TMPFS) && dev.ExtKey == nil {
		if err := replaceDev(tmpfsImage(dir, dev), source.Dev, own.Dev); err != nil {
			return fmt.Errorf("give the clone its own /dev: %w", err)
		}
	}
	mounts, err = replaceMounts(mounts, source.Mounts, own.Mounts)
	if err != nil {
		return err
	}
	return image.WriteEntries(tables[0], "MNTS", mounts...)
}

func tmpfsImage(dir string, m *mnt.MntEntry) string {
	return filepath.Join(dir, fmt.Sprintf("tmpfs-dev-%d.tar.gz.img", m.GetRootDev()))
}

// topMount returns the mount that shows at a path, or nil.
func topMount(mounts []*mnt.MntEntry, at string) *mnt.MntEntry {
	for _, m := range mounts {
		covers := func(other *mnt.MntEntry) bool {
			return other != m && other.GetParentMntId() == m.GetMntId() && other.GetMountpoint() == at
		}
		if m.GetMountpoint() == at && !slices.ContainsFunc(mounts, covers) {
			return m
		}
	}
	return nil
}

// replaceMounts goes by paths where it can. It cannot for all, since NVIDIA's hook makes up a name for its tmpfs.
func replaceMounts(mounts []*mnt.MntEntry, source, own []HookMount) ([]*mnt.MntEntry, error) {
	if !slices.Equal(typesOf(source), typesOf(own)) {
		return nil, criu.Refuse("the devices' hooks have made other mounts than in the source")
	}
	var lastID, lastDevice uint32
	for _, m := range mounts {
		lastID = max(lastID, m.GetMntId())
		lastDevice = max(lastDevice, m.GetRootDev())
	}
	// Files that the processes hold refer to their mount by its ID.
	ids := map[string]uint32{}
	for _, made := range source {
		old := topMount(mounts, made.Path)
		if old == nil || old.ExtKey == nil {
			return nil, criu.Refuse("the source has changed the mount at %.200q, which its device's hook made", made.Path)
		}
		ids[made.Path] = old.GetMntId()
		mounts = slices.DeleteFunc(mounts, func(m *mnt.MntEntry) bool { return m == old })
	}
	for i, made := range own {
		parent := topMount(mounts, made.Parent)
		if parent == nil {
			return nil, criu.Refuse("the source had no mount at %.200q, in which a device's hook has made one", made.Parent)
		}
		id, known := ids[made.Path]
		if !known {
			id = lastID + 1 + uint32(i)
		}
		mounts = append(mounts, &mnt.MntEntry{
			MntId: &id, ParentMntId: parent.MntId, Mountpoint: &made.Path, Flags: &made.Flags, ExtKey: new(HookMountKey(i)),
			// With a device of its own, CRIU takes it for no other mount's bind.
			RootDev: new(lastDevice + 1 + uint32(i)), Fstype: new(uint32(mnt.Fstype_UNSUPPORTED)),
			Root: new("/"), Source: new("none"), Options: new(""), SbFlags: new(uint32(0)),
		})
	}
	return mounts, nil
}

func typesOf(mounts []HookMount) (types []string) {
	for _, m := range mounts {
		types = append(types, m.Type)
	}
	slices.Sort(types)
	return types
}

func byName(entries []DevEntry) map[string]DevEntry {
	named := map[string]DevEntry{}
	for _, entry := range entries {
		named[entry.Name] = entry
	}
	return named
}

// mergeDev keeps what the application has made, changed or removed in the source's /dev. All else is the clone's own.
// The root comes first in dumped, and in the result.
func mergeDev(dumped, source, own []DevEntry) []DevEntry {
	found, was, now := byName(dumped), byName(source), byName(own)
	var kept []DevEntry
	for _, entry := range dumped[1:] {
		anotherDevice := entry.Type == tar.TypeChar && !reflect.DeepEqual(was[entry.Name], now[entry.Name]) && len(source) > 0
		if !reflect.DeepEqual(entry, was[entry.Name]) && !anotherDevice {
			kept = append(kept, entry)
		}
	}
	changed := byName(kept)
	own = slices.DeleteFunc(slices.Clone(own), func(entry DevEntry) bool {
		removed := was[entry.Name].Name != "" && found[entry.Name].Name == ""
		return removed || changed[entry.Name].Name != ""
	})
	return slices.Concat(dumped[:1], own, kept)
}

func replaceDev(file string, source, own []DevEntry) error {
	dumped, times, err := readDev(file)
	if err != nil {
		return err
	}
	if len(dumped) == 0 || dumped[0].Name != "." {
		return errors.New("its image does not begin with its root")
	}
	return image.Replace(file, func(f *os.File) error {
		zipped, _ := gzip.NewWriterLevel(f, gzip.BestSpeed) // the level is valid
		out := tar.NewWriter(zipped)
		for _, e := range mergeDev(dumped, source, own) {
			header := &tar.Header{
				Name: "./" + e.Name, Typeflag: e.Type, Mode: e.Mode, Uid: e.UID, Gid: e.GID, Linkname: e.Link,
				Devmajor: e.Major, Devminor: e.Minor, Size: int64(len(e.Data)), ModTime: cmp.Or(times[e.Name], time.Now()),
			}
			if err := out.WriteHeader(header); err != nil {
				return err
			}
			if _, err := out.Write(e.Data); err != nil {
				return err
			}
		}
		return errors.Join(out.Close(), zipped.Close())
	})
}

func readDev(file string) (entries []DevEntry, times map[string]time.Time, _ error) {
	// containerd gives /dev 64 MiB. An entry counts as a page.
	const maxBytes, entryBytes = 256 << 20, 4096
	f, err := os.Open(file)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if err != nil {
		return nil, nil, err
	}
	times = map[string]time.Time{}
	in := tar.NewReader(unzipped)
	for left := int64(maxBytes); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return entries, times, nil
		}
		if err != nil {
			return nil, nil, err
		}
		if header.Size > left-entryBytes {
			return nil, nil, fmt.Errorf("it holds over %d MiB", maxBytes>>20)
		}
		left -= header.Size + entryBytes
		data, err := io.ReadAll(in)
		if err != nil {
			return nil, nil, err
		}
		entry := DevEntryOf(header, data)
		entries = append(entries, entry)
		times[entry.Name] = header.ModTime
	}
}
