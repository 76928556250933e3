package image

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sort"

	core "github.com/checkpoint-restore/go-criu/v8/crit/images/criu-core"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pstree"
	"golang.org/x/sys/unix"
)

// A Process is a read-only view of one dumped process. All that it holds comes from the pod, and is untrusted.
type Process struct {
	// PID and Parent are as the container sees them.
	PID, Parent uint32
	// Executable is a path in the container.
	Executable string
	// Arguments and Environment are where the kernel put the two blocks of strings.
	Arguments, Environment Range
	// Areas are sorted by address.
	Areas []Area

	Ended     func() error
	Memory    *Memory
	Dir       string
	ThreadIDs []uint32
	files     *mappedFiles
}

// An Area is a VMA.
type Area struct {
	Range
	// Path is that of the mapped file in the container, and empty for anonymous memory and memfds.
	Path string
	// Offset is that of Start in the file.
	Offset uint64
	// Prot holds unix.PROT_READ and the like.
	Prot uint32
	// Private memory is the process's own. Only that can be patched.
	Private bool
	// Anonymous is set for private memory that no file backs.
	Anonymous bool

	advice uint64
}

// Writable reports whether the process can write to the area.
func (a Area) Writable() bool { return a.Prot&unix.PROT_WRITE != 0 }

// Executable reports whether the area holds code.
func (a Area) Executable() bool { return a.Prot&unix.PROT_EXEC != 0 }

// Advised reports whether the area has advice such as unix.MADV_WIPEONFORK.
func (a Area) Advised(advice int) bool { return a.advice&(1<<advice) != 0 }

// A Thread is as the freeze found it.
type Thread struct {
	TID uint32
	// TLS is the thread pointer: FS's base on amd64, TPIDR_EL0 on arm64.
	TLS    uint64
	PC, SP uint64
	// Registers are in DWARF's order: RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP and R8 to R15, or X0 to X30.
	Registers []uint64
}

// ReadProcesses calls use with the processes of the dump in dir, parents first. They are valid until it returns.
// locate finds the files that they map. Once ctx ends, every read fails, and so does ReadProcesses.
//
// Memory that Map has moved to a mapping reads as that file does, so a dump is best read before Map.
func ReadProcesses(ctx context.Context, dir string, locate Locator, use func([]*Process) error) error {
	entries, err := ReadFiles(dir)
	if err != nil {
		return err
	}
	paths := map[uint64]string{}
	for _, entry := range entries {
		paths[uint64(entry.GetId())] = entry.GetReg().GetName()
	}
	tree, err := ReadEntries(filepath.Join(dir, "pstree.img"), &pstree.PstreeEntry{})
	if err != nil {
		return err
	}
	threads := map[uint32][]uint32{}
	for _, entry := range tree {
		threads[entry.GetPid()] = entry.GetThreads()
	}
	ghosts, err := ghostImages(dir, paths)
	if err != nil {
		return err
	}
	files := newMappedFiles(locate, ghosts)
	defer files.close()
	return ReadMemory(dir, func(dumped []*Memory) error {
		var processes []*Process
		for _, p := range dumped {
			processes = append(processes, &Process{
				PID:         p.PID,
				Parent:      p.Parent,
				Executable:  paths[uint64(p.MM.GetExeFileId())],
				Arguments:   Range{p.MM.GetMmArgStart(), p.MM.GetMmArgEnd()},
				Environment: Range{p.MM.GetMmEnvStart(), p.MM.GetMmEnvEnd()},
				Areas:       AreasOf(p, paths),
				Ended:       ctx.Err,
				Memory:      p,
				Dir:         dir,
				ThreadIDs:   threads[p.PID],
				files:       files,
			})
		}
		err := use(processes)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

func AreasOf(p *Memory, paths map[uint64]string) []Area {
	var areas []Area
	for _, entry := range p.MM.GetVmas() {
		area := Area{
			Range:     Range{entry.GetStart(), entry.GetEnd()},
			Prot:      entry.GetProt(),
			Private:   entry.GetStatus()&(VMAFilePrivate|VMAAnonPrivate) != 0,
			Anonymous: entry.GetStatus()&VMAAnonPrivate != 0,
			advice:    entry.GetMadv(),
		}
		if entry.GetStatus()&(VMAFilePrivate|VMAFileShared) != 0 {
			area.Path = paths[entry.GetShmid()]
			area.Offset = entry.GetPgoff()
		}
		areas = append(areas, area)
	}
	return areas
}

// Threads reads the threads' registers.
func (p *Process) Threads() ([]Thread, error) {
	var threads []Thread
	for _, tid := range p.ThreadIDs {
		entry, err := ReadSingle(filepath.Join(p.Dir, fmt.Sprintf("core-%d.img", tid)), &core.CoreEntry{})
		if err != nil {
			return nil, err
		}
		thread := Thread{TID: tid}
		switch {
		case entry.GetThreadInfo() != nil:
			r := entry.GetThreadInfo().GetGpregs()
			thread.TLS, thread.PC, thread.SP = r.GetFsBase(), r.GetIp(), r.GetSp()
			thread.Registers = []uint64{
				r.GetAx(), r.GetDx(), r.GetCx(), r.GetBx(), r.GetSi(), r.GetDi(), r.GetBp(), r.GetSp(),
				r.GetR8(), r.GetR9(), r.GetR10(), r.GetR11(), r.GetR12(), r.GetR13(), r.GetR14(), r.GetR15(),
			}
		case entry.GetTiAarch64() != nil:
			r := entry.GetTiAarch64().GetGpregs()
			thread.TLS, thread.PC, thread.SP = entry.GetTiAarch64().GetTls(), r.GetPc(), r.GetSp()
			thread.Registers = r.GetRegs()
		default:
			return nil, fmt.Errorf("thread %d is of the architecture %s, whose registers are not known", tid, entry.GetMtype())
		}
		threads = append(threads, thread)
	}
	return threads, nil
}

// AreaAt returns the area that holds addr.
func (p *Process) AreaAt(addr uint64) (Area, bool) {
	i := sort.Search(len(p.Areas), func(i int) bool { return p.Areas[i].End > addr })
	if i == len(p.Areas) || !p.Areas[i].Contains(addr) {
		return Area{}, false
	}
	return p.Areas[i], true
}

// Read fills buf with what the process would read at addr: dumped pages, else the mapped file's bytes, else zeros.
// It reports false if any of them is unmapped, in shared anonymous memory or in a file that cannot be read.
func (p *Process) Read(addr uint64, buf []byte) bool {
	if addr > math.MaxUint64-uint64(len(buf)) || p.Ended() != nil {
		return false
	}
	for len(buf) > 0 {
		n, ok := p.readPiece(addr, buf)
		if !ok {
			return false
		}
		addr += n
		buf = buf[n:]
	}
	return true
}

// readPiece reads as far as the bytes have one source.
func (p *Process) readPiece(addr uint64, buf []byte) (n uint64, ok bool) {
	area, ok := p.AreaAt(addr)
	if !ok {
		return 0, false
	}
	n = min(uint64(len(buf)), area.End-addr)
	dumped := p.Memory.Dumped
	if i := sort.Search(len(dumped), func(i int) bool { return dumped[i].End > addr }); i < len(dumped) {
		r := dumped[i]
		if r.Start <= addr {
			n = min(n, r.End-addr)
			_, err := r.File.ReadAt(buf[:n], int64(r.Offset+addr-r.Start))
			return n, err == nil
		}
		n = min(n, r.Start-addr)
	}
	if area.Anonymous {
		clear(buf[:n])
		return n, true
	}
	return n, p.files.read(area.Path, area.Offset+addr-area.Start, buf[:n])
}

// Word returns the eight bytes at addr, or zero if they cannot be read.
func (p *Process) Word(addr uint64) uint64 {
	var buf [8]byte
	if !p.Read(addr, buf[:]) {
		return 0
	}
	return binary.NativeEndian.Uint64(buf[:])
}

// Uint32 returns the four bytes at addr, or zero if they cannot be read.
func (p *Process) Uint32(addr uint64) uint32 {
	var buf [4]byte
	if !p.Read(addr, buf[:]) {
		return 0
	}
	return binary.NativeEndian.Uint32(buf[:])
}

// CString returns the text at addr. It is empty if that cannot be read, or has no NUL in its first limit bytes.
func (p *Process) CString(addr uint64, limit int) string {
	var text []byte
	for len(text) < limit {
		piece := make([]byte, min(uint64(limit-len(text)), PageSize-addr%PageSize))
		if !p.Read(addr, piece) {
			return ""
		}
		if end := bytes.IndexByte(piece, 0); end >= 0 {
			return string(append(text, piece[:end]...))
		}
		text = append(text, piece...)
		addr += uint64(len(piece))
	}
	return ""
}

// Dumped returns the parts of r whose pages are in the dump. The process has never written to the rest.
func (p *Process) Dumped(r Range) []Range {
	var ranges []Range
	for _, found := range p.Memory.Dumped.Within(Range{r.Start, r.End}) {
		ranges = append(ranges, Range{found.Start, found.End})
	}
	return ranges
}

// ScanBlock fits a core's cache, so that several visitors cost one read from memory.
const ScanBlock = 256 << 10

// Scan calls visit with all dumped memory that is private and writable, by rising address. A block
// is whole pages of one area, and its bytes are valid only during the call.
func (p *Process) Scan(visit func(addr uint64, block []byte)) error {
	buffer := make([]byte, ScanBlock)
	for _, area := range p.Areas {
		if !area.Private || !area.Writable() {
			continue
		}
		for _, r := range p.Memory.Dumped.Within(Range{area.Start, area.End}) {
			for addr := r.Start; addr < r.End; addr += ScanBlock {
				if err := p.Ended(); err != nil {
					return err
				}
				block := buffer[:min(ScanBlock, r.End-addr)]
				if _, err := r.File.ReadAt(block, int64(r.Offset+addr-r.Start)); err != nil {
					return err
				}
				visit(addr, block)
			}
		}
	}
	return nil
}

// Open opens a regular file of the container, by a path that cannot lead out of it. One that was
// deleted while in use comes from the dump. The caller closes it.
func (p *Process) Open(path string) (*os.File, error) {
	if err := p.Ended(); err != nil {
		return nil, err
	}
	f := p.files.open(path)
	if f == nil {
		return nil, errors.New("it is no longer a regular file that can be read")
	}
	return f, nil
}

// Patch is bytes that a restored process finds at an address, in place of the dumped ones.
type Patch struct {
	PID  uint32
	Addr uint64
	Data []byte
}
