package files

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Stamps tell whether each of a layer's files is still as it was. They go by relative paths.
type Stamps map[string]Stamp

// A Stamp changes with any change to its file, since no program can set an inode number or a change time.
type Stamp struct {
	Inode   uint64 `json:"inode"`
	Changed int64  `json:"changed"`
	// Opaque is set for a directory that shows nothing of the image. With some options, overlayfs marks each new one so.
	Opaque bool `json:"opaque,omitempty"`
}

func (s Stamp) describes(stat unix.Stat_t) bool {
	return s.Inode == stat.Ino && s.Changed == stat.Ctim.Nano()
}

// Stamps lists the layer of a container in which nothing runs.
func (l Layer) Stamps() (Stamps, error) {
	const maxStamps = 20_000
	stamps := Stamps{}
	err := filepath.WalkDir(l.upperDir, func(file string, _ fs.DirEntry, err error) error {
		if err != nil || file == l.upperDir {
			return err
		}
		if len(stamps) == maxStamps {
			return fmt.Errorf("the container's root has over %d new files before its start", maxStamps)
		}
		stamps[file[len(l.upperDir)+1:]], err = stampOf(file)
		return err
	})
	return stamps, err
}

func stampOf(file string) (Stamp, error) {
	var stat unix.Stat_t
	err := unix.Lstat(file, &stat)
	stamp := Stamp{Inode: stat.Ino, Changed: stat.Ctim.Nano()}
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return stamp, err
	}
	n, err := openRoot(file)
	if err != nil {
		return stamp, err
	}
	defer n.close()
	attributes, err := n.xattrNames()
	stamp.Opaque = slices.ContainsFunc(attributes, hidesLowerDir)
	return stamp, err
}

// Since returns a layer whose Save leaves out the files that are as their stamps say.
func (l Layer) Since(stamps Stamps) Layer {
	l.since = stamps
	return l
}

// meet notes that the layer still has a name. It returns its stamp, which is zero if there is none.
func (s *saver) meet(name string) Stamp {
	stamp := s.unseen[name]
	delete(s.unseen, name)
	return stamp
}

// removals writes a deletion for each stamped file that has gone from a directory. overlayfs needs no whiteout for it.
func (s *saver) removals() error {
	for _, name := range slices.Sorted(maps.Keys(s.unseen)) {
		if !s.listed[path.Dir(name)] {
			continue // its directory has gone, or is saved whole
		}
		if err := s.deletion(name); err != nil {
			return err
		}
	}
	return nil
}
