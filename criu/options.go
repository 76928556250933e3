// Package criu holds what Rekindle knows about the CRIU program: its options, its version and its log.
package criu

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
)

// baseConfig holds the options that runc has no flag for.
//
// The network lock stays off: it needs iptables, drops the source's packets during a dump, and
// outlives a failed restore, which would leave the cold start unreachable. The ghost limit bounds
// a file that is deleted and still open; CRIU's own is 1 MiB. Without force-irmap, a clone might
// watch its source's files. The directory of plugins is one that has none: CRIU's own for CUDA would thaw the container.
const baseConfig = `network-lock skip
skip-in-flight
ghost-limit 1G
link-remap
force-irmap
libdir /proc/self/ns
`

// Config is what one dump or restore must be told. It wins over runc's own options.
type Config struct {
	// Mounts, for a restore, get another source than runc would give them. A dump leaves their content out.
	Mounts []ExternalMount
	// LeaveStopped, for a restore, has the process stop before its first instruction.
	LeaveStopped bool
	// UnixSockets, for a dump, may be connected to the outside.
	UnixSockets []uint64
	// WatchedPaths, for a dump, are where files under inotify are found.
	WatchedPaths []string
}

// ExternalMount is a bind mount.
type ExternalMount struct{ Destination, Source string }

// Write writes the configuration file.
func (c Config) Write(file string) error {
	content, err := c.Content()
	if err != nil {
		return err
	}
	return os.WriteFile(file, content, 0o600)
}

// Content returns what the configuration file holds.
func (c Config) Content() ([]byte, error) {
	var options []string
	if c.LeaveStopped {
		options = append(options, "leave-stopped\n")
	}
	for _, m := range c.Mounts {
		if !Plain(m.Destination + m.Source) {
			return nil, fmt.Errorf("CRIU's configuration cannot name the mount of %q at %q", m.Source, m.Destination)
		}
		options = append(options, fmt.Sprintf("external mnt[%s]:%s\n", m.Destination, m.Source))
	}
	for _, inode := range c.UnixSockets {
		options = append(options, fmt.Sprintf("external unix[%d]\n", inode))
	}
	var scanPaths []string
	for _, watched := range c.WatchedPaths {
		// CRIU searches downwards, so a directory above does for a name that the file cannot hold.
		watched = path.Join("/", watched)
		for !Plain(watched) {
			watched = path.Dir(watched)
		}
		scanPaths = append(scanPaths, "irmap-scan-path "+watched+"\n")
	}
	// CRIU searches them in turn, so a directory comes after what is in it.
	slices.Sort(scanPaths)
	slices.Reverse(scanPaths)
	options = append(options, slices.Compact(scanPaths)...)
	return []byte(baseConfig + strings.Join(options, "")), nil
}

// Plain reports whether CRIU's parser takes text as it is. It has no escape for a line break.
func Plain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`#"\`, r) })
}

// RuncFlags returns the flags that `runc checkpoint` and `runc restore` must agree on.
func RuncFlags(imageDir, workDir string) []string {
	return []string{"--image-path", imageDir, "--work-path", workDir, "--tcp-established", "--file-locks"}
}
