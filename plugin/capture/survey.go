package capture

import (
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
)

// survey refuses what cannot come back before any memory is saved, and tells CRIU what it cannot
// find out by itself. It returns the names for [edit.Relink].
func (j *Job) survey() (relinked map[string]string, err error) {
	found, err := j.surveyProcesses(j.pids)
	if err != nil {
		return nil, err
	}
	j.timers = found.Timers
	// The container may have grown since the first estimate.
	if err := j.checkSize(j.pids, found.NamelessBytes()); err != nil {
		return nil, err
	}
	for _, file := range found.Files {
		if file.Writable {
			j.standing.Writing = append(j.standing.Writing, file.Path)
		}
	}
	j.standing.Deleted = slices.Sorted(maps.Keys(found.Unlinked))
	if err := j.judge(); err != nil {
		return nil, err
	}

	relinked = map[string]string{}
	for path, inode := range found.Unlinked {
		m, _, _ := j.bundle.Mounts.Locate(path)
		// Most often the other name is beside the lost one.
		for _, dir := range []string{filepath.Dir(path), filepath.Join("/", m.Path)} {
			if name, ok := j.search(dir, map[image.Inode]bool{inode: true})[inode]; ok {
				relinked[path] = name
				break
			}
		}
	}
	config := criu.Config{UnixSockets: found.UnixSockets, WatchedPaths: j.watchedPaths(found.Watched)}
	config.Mounts = j.baseline.External()
	return relinked, config.Write(j.dir.CRIUConfig())
}

// watchedPaths finds the watched files that CRIU cannot open by their handles: those on the
// overlay, and those that are mounts themselves.
func (j *Job) watchedPaths(watched []image.Inode) (paths []string) {
	root, err := os.Stat(j.bundle.Rootfs)
	if err != nil || len(watched) == 0 {
		return nil
	}
	mounted := map[image.Inode]string{}
	for _, m := range j.bundle.Mounts {
		info, err := os.Stat(m.Source)
		if err == nil && m.Kind != mounts.Virtual && !info.IsDir() {
			mounted[image.InodeOf(info)] = m.Path
		}
	}
	inRoot := map[image.Inode]bool{}
	for _, inode := range watched {
		if path, ok := mounted[inode]; ok {
			paths = append(paths, path)
		} else if inode.Dev == image.InodeOf(root).Dev {
			inRoot[inode] = true
		}
	}
	for _, path := range j.search("/", inRoot) {
		paths = append(paths, path)
	}
	return paths
}

// search finds names for inodes under one of the container's directories, the shallowest first.
func (j *Job) search(top string, wanted map[image.Inode]bool) map[image.Inode]string {
	names := map[image.Inode]string{}
	for path, info := range j.walk(top) {
		if inode := image.InodeOf(info); wanted[inode] && names[inode] == "" {
			names[inode] = path
		}
		if len(names) == len(wanted) {
			break
		}
	}
	return names
}

// walk lists one of the container's directories and all below it, the shallowest first.
// It stays on that directory's file system, and out of other mounts.
func (j *Job) walk(top string) iter.Seq2[string, fs.FileInfo] {
	return func(yield func(string, fs.FileInfo) bool) {
		root, err := os.OpenRoot(j.root)
		if err != nil {
			return
		}
		defer root.Close()
		home, _, _ := j.bundle.Mounts.Locate(top)
		if info, err := root.Lstat(filepath.Join(".", top)); err == nil && !yield(top, info) {
			return
		}
		for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
			entries, _ := image.ReadDir(root, filepath.Join(".", queue[0])) // what cannot be read is not found
			for _, entry := range entries {
				path := filepath.Join(queue[0], entry.Name())
				info, err := entry.Info()
				if err != nil {
					continue
				}
				if !yield(path, info) {
					return
				}
				if !entry.IsDir() {
					continue
				}
				if m, _, _ := j.bundle.Mounts.Locate(path); m.Path == home.Path {
					queue = append(queue, path)
				}
			}
		}
	}
}
