package restore

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// maxMappings bounds the memory that a measurement takes. A process has at most about 65,000.
const maxMappings = 1 << 21

// Uncharged measures the memory that a clone maps from its snapshot and has not written. A cold start
// would be charged for it. A clone is not, until it writes, so kubelet does not see it.
func Uncharged(ctx context.Context, clone record.Result) (bytes int64, err error) {
	var mappings []pageMapping
	for _, pid := range cgroup(clone.Cgroup).allPIDs() {
		found, err := mappingsOf(ctx, pid)
		if err != nil {
			return 0, fmt.Errorf("read the mappings of process %s: %w", pid, err)
		}
		mappings = append(mappings, found...)
		if len(mappings) > maxMappings {
			return 0, fmt.Errorf("the container has over %d mappings of its snapshot", maxMappings)
		}
	}
	return unwritten(mappings), nil
}

// allPIDs also lists the processes of the cgroups below.
func (g cgroup) allPIDs() (pids []string) {
	_ = filepath.WalkDir(string(g), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			pids = append(pids, cgroup(path).pids()...)
		}
		return nil // a cgroup that is gone has none
	})
	return pids
}

// pageMapping is a private mapping of a part of a page file.
type pageMapping struct {
	inode        uint64
	offset, size int64
	// written is how much of it the process has its own copy of.
	written int64
}

// mappingsOf finds none for a process that has ended.
func mappingsOf(ctx context.Context, pid string) (mappings []pageMapping, err error) {
	smaps, err := os.Open(filepath.Join("/proc", pid, "smaps"))
	if err == nil {
		defer smaps.Close()
		mappings, err = parseMappings(ctx, smaps)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return nil, nil
	}
	return mappings, err
}

func parseMappings(ctx context.Context, smaps io.Reader) (mappings []pageMapping, err error) {
	inPageFile := false
	lines := bufio.NewScanner(smaps)
	for lines.Scan() {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		key, value, _ := strings.Cut(lines.Text(), " ")
		switch {
		case !strings.HasSuffix(key, ":"):
			var mapping pageMapping
			mapping, inPageFile = parseMapping(lines.Text())
			if inPageFile {
				mappings = append(mappings, mapping)
			}
		case inPageFile && (key == "Anonymous:" || key == "Swap:"):
			var kibibytes int64
			if _, err := fmt.Sscan(value, &kibibytes); err != nil {
				return nil, err
			}
			mappings[len(mappings)-1].written += kibibytes << 10
		}
	}
	return mappings, lines.Err()
}

// parseMapping reads the line that begins an entry of smaps. It reports false for other memory than a page file's.
func parseMapping(line string) (mapping pageMapping, ok bool) {
	if !strings.Contains(line, " "+store.PagesMountPoint+"/") {
		return mapping, false
	}
	var start, end int64
	var permissions, device string
	_, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &start, &end, &permissions, &mapping.offset, &device, &mapping.inode)
	mapping.size = end - start
	return mapping, err == nil && mapping.size > 0
}

// unwritten counts a page that forked workers share once, as a cold start is charged for it once. It is
// exact for one process. For several it may be too high, because smaps does not say which pages are written.
func unwritten(mappings []pageMapping) int64 {
	slices.SortFunc(mappings, func(a, b pageMapping) int {
		return cmp.Or(cmp.Compare(a.inode, b.inode), cmp.Compare(a.offset, b.offset))
	})
	var total int64
	for len(mappings) > 0 {
		first := mappings[0]
		end := first.offset + first.size
		var sum int64
		for len(mappings) > 0 && mappings[0].inode == first.inode && mappings[0].offset < end {
			end = max(end, mappings[0].offset+mappings[0].size)
			sum += mappings[0].size - mappings[0].written
			mappings = mappings[1:]
		}
		total += min(sum, end-first.offset)
	}
	return total
}
