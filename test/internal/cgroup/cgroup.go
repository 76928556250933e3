// Package cgroup makes and removes the subtree that holds an environment's pods.
package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const mountRoot = "/sys/fs/cgroup"

// A Tree is a cgroup path, the same in every hierarchy, and all below it.
type Tree string

// Create makes the tree's top in every hierarchy.
func (t Tree) Create() error {
	if filesystemOf(mountRoot) == unix.CGROUP2_SUPER_MAGIC {
		if err := enableControllers(); err != nil {
			return err
		}
	}
	for _, hierarchy := range hierarchies() {
		dir := filepath.Join(hierarchy, string(t))
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := inheritCpuset(hierarchy, dir); err != nil {
			return err
		}
	}
	return nil
}

// enableControllers enables what kubelet demands of a v2 cgroup. systemd leaves
// some of them off until a unit needs one.
func enableControllers() error {
	available, err := os.ReadFile(filepath.Join(mountRoot, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for _, controller := range []string{"cpu", "cpuset", "hugetlb", "memory", "pids"} {
		if !slices.Contains(strings.Fields(string(available)), controller) {
			continue
		}
		if err := os.WriteFile(filepath.Join(mountRoot, "cgroup.subtree_control"), []byte("+"+controller), 0); err != nil {
			return err
		}
	}
	return nil
}

// inheritCpuset fills a new v1 cpuset, which starts empty and admits no process.
func inheritCpuset(parent, dir string) error {
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := os.ReadFile(filepath.Join(parent, file))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, file), value, 0); err != nil {
			return err
		}
	}
	return nil
}

// Remove thaws the tree, since under cgroup v1 a frozen process does not even
// die, and removes it. It fails for as long as a process is left in it.
func (t Tree) Remove() error {
	var dirs []string
	for _, hierarchy := range hierarchies() {
		// What cannot be walked is either gone, or makes its parent's removal fail.
		_ = filepath.WalkDir(filepath.Join(hierarchy, string(t)), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	for _, dir := range dirs {
		if state, err := os.OpenFile(filepath.Join(dir, "freezer.state"), os.O_WRONLY, 0); err == nil {
			_, _ = state.WriteString("THAWED")
			state.Close()
		}
	}
	for _, dir := range slices.Backward(dirs) {
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func hierarchies() []string {
	if filesystemOf(mountRoot) == unix.CGROUP2_SUPER_MAGIC {
		return []string{mountRoot}
	}
	var found []string
	entries, _ := os.ReadDir(mountRoot)
	for _, entry := range entries {
		path := filepath.Join(mountRoot, entry.Name())
		kind := filesystemOf(path)
		// Controllers that are mounted together also have a symlink each.
		if entry.IsDir() && (kind == unix.CGROUP_SUPER_MAGIC || kind == unix.CGROUP2_SUPER_MAGIC) {
			found = append(found, path)
		}
	}
	return found
}

func filesystemOf(path string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return 0
	}
	return stat.Type
}
