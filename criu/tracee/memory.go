package tracee

import (
	"fmt"
	"io"
	"math"

	"golang.org/x/sys/unix"
)

// scratch is memory that was mapped for the arguments of calls.
type scratch struct {
	mappings []mapping
	// free is what is left of the last.
	free mapping
}

type mapping struct{ addr, size uint64 }

// Put copies data into the thread's process, and returns where. It is gone when the thread goes on.
func (t *Thread) Put(data []byte) (uint64, error) {
	const alignment, least = 16, 64 << 10
	size := (uint64(len(data)) + alignment) &^ (alignment - 1) // with a zero after it, for a string
	free := &t.scratch.free
	if size > free.size {
		const prot, flags, noFile = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS, math.MaxUint64
		addr, err := t.Call(unix.SYS_MMAP, 0, max(size, least), prot, flags, noFile, 0)
		if err != nil {
			return 0, fmt.Errorf("map memory in process %d: %w", t.PID, err)
		}
		*free = mapping{addr, max(size, least)}
		t.scratch.mappings = append(t.scratch.mappings, *free)
	}
	addr := free.addr
	*free = mapping{addr + size, free.size - size}
	return addr, t.Write(addr, data)
}

func (t *Thread) freeScratch() error {
	for _, m := range t.scratch.mappings {
		if _, err := t.Call(unix.SYS_MUNMAP, m.addr, m.size); err != nil {
			return err
		}
	}
	return nil
}

// Read fills buf from the process's memory.
func (t *Thread) Read(addr uint64, buf []byte) error { return Memory(t.HostID).Read(addr, buf) }

// Write changes memory that the process itself could write to.
func (t *Thread) Write(addr uint64, data []byte) error { return Memory(t.HostID).Write(addr, data) }

// Poke changes any private memory, such as code.
func (t *Thread) Poke(addr uint64, data []byte) error {
	_, err := unix.PtracePokeText(t.HostID, uintptr(addr), data)
	return err
}

// Memory is that of the thread with this ID on the node, which need not be stopped.
type Memory int

// Read fills buf.
func (m Memory) Read(addr uint64, buf []byte) error {
	return m.transfer(unix.ProcessVMReadv, addr, buf)
}

// Write changes memory that the process itself could write to.
func (m Memory) Write(addr uint64, data []byte) error {
	return m.transfer(unix.ProcessVMWritev, addr, data)
}

func (m Memory) transfer(move func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), addr uint64, buf []byte) error {
	if len(buf) == 0 {
		return nil
	}
	local := []unix.Iovec{{Base: &buf[0], Len: uint64(len(buf))}}
	n, err := move(int(m), local, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(buf)}}, 0)
	if err == nil && n < len(buf) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return fmt.Errorf("reach the process's memory at %#x: %w", addr, err)
	}
	return nil
}
