package pageout

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/task"
)

// An area is a VMA, as smaps shows it.
type area struct {
	image.Range
	permissions, name string
	offset, inode     uint64
	// own is how much of it no file has, and huge how much of that is in huge pages.
	own, huge uint64
	flags     []string
}

// ordinaryFlags are those under which a page can be discarded, and written again.
var ordinaryFlags = []string{
	"rd", "wr", "ex", "sh", "mr", "mw", "me", "ms", "ac", "nr", "sd", "gu", "sr", "rr", "dc", "dd", "hg", "nh", "mg", "wf",
}

// isMovable leaves out the main stack, from which /proc shows the command line, and vast areas that are all but empty.
func (a area) isMovable() bool {
	const vast, sparse = 64 << 30, 1024
	unusual := func(flag string) bool { return !slices.Contains(ordinaryFlags, flag) }
	return strings.HasPrefix(a.permissions, "rw") && !slices.ContainsFunc(a.flags, unusual) &&
		(a.Size() < vast || a.Size() < sparse*a.own)
}

func (a area) isPrivate() bool { return strings.HasSuffix(a.permissions, "p") }

// isSharedAnonymous is true of memory that only a fork can pass on, so that none but the stopped processes have it.
func (a area) isSharedAnonymous() bool {
	return !a.isPrivate() && (a.name == "/dev/zero (deleted)" || strings.HasPrefix(a.name, "[anon_shmem:"))
}

// survey chooses the pages to move.
func (s *sleep) survey() error {
	// owners has the process that saves each piece of shared memory, by its inode.
	owners := map[uint64]*process{}
	for _, tid := range slices.Sorted(maps.Keys(s.stopped)) {
		if s.processOf(s.stopped[tid].PID) != nil {
			continue
		}
		thread, err := task.Of(tid)
		if err != nil {
			return err
		}
		p := &process{thread: thread}
		if err := s.surveyProcess(p, owners); err != nil {
			return fmt.Errorf("process %d %w", thread.PID, err)
		}
		s.processes = append(s.processes, p)
	}
	return nil
}

func (s *sleep) processOf(pid int) *process {
	if at := slices.IndexFunc(s.processes, func(p *process) bool { return p.thread.HostPID == pid }); at >= 0 {
		return s.processes[at]
	}
	return nil
}

// surveyProcess returns the rest of a sentence about the process.
func (s *sleep) surveyProcess(p *process, owners map[uint64]*process) error {
	areas, err := readAreas(p.thread)
	if err != nil {
		return fmt.Errorf("does not show its memory: %w", err)
	}
	if err := s.checkAlone(p.thread, areas); err != nil {
		return err
	}
	present, err := p.openPagemap()
	if err != nil {
		return fmt.Errorf("does not show its pages: %w", err)
	}
	defer present.Close()
	for _, a := range areas {
		if a.name == "[heap]" {
			p.heapEnd = a.End
		}
		switch {
		case !a.isMovable():
		case a.isPrivate() && a.own > 0:
			err = p.addPrivate(a, present)
		case a.isSharedAnonymous() && (owners[a.inode] == nil || owners[a.inode] == p):
			owners[a.inode] = p
			err = p.addShared(a)
		}
		if err != nil {
			return fmt.Errorf("does not show its pages: %w", err)
		}
	}
	return nil
}

// checkAlone refuses a process to whose memory anything else may write while it is stopped.
func (s *sleep) checkAlone(t task.Thread, areas []area) error {
	const kcmpVM = 1
	if strings.TrimSpace(t.Status("VmPin")) != "0 kB" {
		return errors.New("has pinned memory, to which a device may write")
	}
	for _, a := range areas {
		switch a.name {
		case "/[aio] (deleted)":
			return errors.New("uses AIO, by which the kernel may write to its memory at any time; turn that off in the program")
		case "anon_inode:[io_uring]":
			return errors.New("uses io_uring, by which the kernel may write to its memory at any time; turn that off in the program")
		}
	}
	for _, other := range s.processes {
		order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(t.HostID), uintptr(other.thread.HostID), kcmpVM)
		if errno != 0 || order == 0 {
			return fmt.Errorf("may share all its memory with process %d", other.thread.PID)
		}
	}
	return nil
}

// blockAt is called with rising addresses.
func (p *process) blockAt(addr uint64) *block {
	start := addr &^ (blockSize - 1)
	if len(p.blocks) == 0 || p.blocks[len(p.blocks)-1].start != start {
		p.blocks = append(p.blocks, &block{start: start})
	}
	return p.blocks[len(p.blocks)-1]
}

// addPrivate leaves the pages that a fork has shared. Each process would get its own back, which takes more memory.
func (p *process) addPrivate(a area, present pagemap) error {
	if a.inode == 0 {
		p.anonymous = append(p.anonymous, a.Range)
	}
	for addr := a.Start; addr < a.End; addr = nextBlock(addr) {
		here := block{start: nextBlock(addr) - blockSize}
		pages := here.pagesIn(a.Range)
		own, blank, err := present.read(&here, pages)
		if err != nil {
			return err
		}
		if own == (pageSet{}) {
			continue
		}
		b := p.blockAt(addr)
		b.saved = b.saved.with(own)
		b.blank = b.blank.with(blank)
		b.huge = a.huge > 0 && own.count() == blockPages
		if a.inode == 0 {
			b.lazy.add(pages)
		}
	}
	return nil
}

func nextBlock(addr uint64) uint64 { return addr&^(blockSize-1) + blockSize }

// addShared asks the file behind the area, since the process need not have touched what its neighbours wrote.
func (p *process) addShared(a area) error {
	file, err := os.Open(p.thread.Path(fmt.Sprintf("map_files/%x-%x", a.Start, a.End)))
	if err != nil {
		return err
	}
	defer file.Close()
	for offset := int64(a.offset); offset < int64(a.offset+a.Size()); {
		start, err := file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err == nil {
			offset, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return err
		}
		data := a.Intersect(image.Range{Start: a.Start + uint64(start) - a.offset, End: a.Start + uint64(offset) - a.offset})
		for addr := data.Start; addr < data.End; addr = nextBlock(addr) {
			b := p.blockAt(addr)
			b.saved.add(b.pagesIn(data))
			b.shared.add(b.pagesIn(data))
		}
	}
	return nil
}

func readAreas(t task.Thread) (areas []area, err error) {
	smaps, err := os.Open(t.Path("smaps"))
	if err != nil {
		return nil, err
	}
	defer smaps.Close()
	for lines := bufio.NewReader(smaps); ; {
		// The kernel escapes a line break in a path, so no line can be forged.
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return areas, nil
		}
		if err != nil {
			return nil, err
		}
		key, rest, _ := strings.Cut(line, " ")
		switch {
		case key == "Anonymous:":
			areas[len(areas)-1].own = kibibytes(rest)
		case key == "AnonHugePages:":
			areas[len(areas)-1].huge = kibibytes(rest)
		case key == "VmFlags:":
			areas[len(areas)-1].flags = strings.Fields(rest)
		case !strings.HasSuffix(key, ":"):
			areas = append(areas, newArea(line))
		}
	}
}

func kibibytes(text string) uint64 {
	count, _ := strconv.ParseUint(strings.TrimSpace(strings.TrimSuffix(text, "kB\n")), 10, 64) // the kernel writes numbers
	return count << 10
}

func newArea(line string) (a area) {
	var device string
	_, _ = fmt.Sscanf(line, "%x-%x %s %x %s %d", &a.Start, &a.End, &a.permissions, &a.offset, &device, &a.inode) // likewise
	if fields := strings.SplitN(line, " ", 6); len(fields) == 6 {
		a.name = fmt.Sprintf("%.64s", strings.TrimSpace(fields[5]))
	}
	return a
}
