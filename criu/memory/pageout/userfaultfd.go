package pageout

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/criu/tracee"
)

// Device makes a userfaultfd that also reports the kernel's own faults, for a process that has no privilege.
const Device = "/dev/userfaultfd"

// From linux/userfaultfd.h.
const (
	ioctlNew, ioctlAPI, ioctlRegister   = 0xaa00, 0xc018aa3f, 0xc020aa00
	ioctlWake, ioctlCopy, ioctlZeropage = 0x8010aa02, 0xc028aa03, 0xc020aa04

	apiVersion                = 0xaa
	featureFork, featureRemap = 1 << 1, 1 << 2
	modeMissing               = 1

	eventFault, eventFork = 0x12, 0x13
	messageSize           = 32
)

// A userfaultfd is one process's, which keeps no descriptor for it.
type userfaultfd struct {
	fd int
	// missed are the addresses of faults that have been read, and not served.
	missed []uint64
	// doubtful is where a discard has failed, and so may have left pages.
	doubtful image.Range
}

func newUserfaultfd(t *tracee.Thread) (*userfaultfd, error) {
	device, err := os.OpenFile(Device, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	lent, err := t.LendFD(device)
	if err != nil {
		return nil, err
	}
	defer t.Close(lent)
	made, err := t.Call(unix.SYS_IOCTL, lent, ioctlNew, unix.O_CLOEXEC|unix.O_NONBLOCK)
	if err != nil {
		return nil, err
	}
	defer t.Close(made)
	taken, err := t.TakeFD(uint32(made))
	if err != nil {
		return nil, err
	}
	defer taken.Close()
	u := &userfaultfd{}
	u.fd, err = unix.FcntlInt(taken.Fd(), unix.F_DUPFD_CLOEXEC, 0) // which the runtime's poller does not know
	if err != nil {
		return nil, err
	}
	// With these events, a fork or a move waits while nobody reads. Otherwise it would turn missing pages into zeros.
	if err := u.ioctl(ioctlAPI, &[5]uint64{apiVersion, featureFork | featureRemap}); err != nil {
		u.close()
		return nil, err
	}
	return u, nil
}

// ioctl serves each of the requests, whose arguments are all rows of words.
func (u *userfaultfd) ioctl(request uintptr, words *[5]uint64) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(u.fd), request, uintptr(unsafe.Pointer(words))); errno != 0 {
		return errno
	}
	return nil
}

func (u *userfaultfd) close() {
	if u != nil {
		_ = unix.Close(u.fd)
	}
}

func (u *userfaultfd) doubt(b *block) {
	if u != nil {
		u.doubtful = span(b.start, blockSize)
	}
}

// register returns the areas that the kernel refuses.
func (u *userfaultfd) register(areas []image.Range) (refused []image.Range) {
	return slices.DeleteFunc(slices.Clone(areas), func(a image.Range) bool {
		return u.ioctl(ioctlRegister, &[5]uint64{a.Start, a.Size(), modeMissing}) == nil
	})
}

// receive reads what has been reported. That lets a fork or a move go on, and neither has a page to miss by then.
func (u *userfaultfd) receive() {
	var messages [16 * messageSize]byte
	size, _ := unix.Read(u.fd, messages[:]) // it fails if there is nothing
	for message := range slices.Chunk(messages[:max(size, 0)], messageSize) {
		switch message[0] {
		case eventFault:
			u.missed = append(u.missed, binary.NativeEndian.Uint64(message[16:]))
		case eventFork:
			_ = unix.Close(int(binary.NativeEndian.Uint32(message[8:])))
		}
	}
}

// put gives the process pages that it lacks, and lets the threads go on that wait for them.
func (u *userfaultfd) put(addr uint64, content []byte) error {
	var pinner runtime.Pinner
	pinner.Pin(&content[0])
	defer pinner.Unpin()
	for most := len(content); len(content) > 0; {
		words := [5]uint64{addr, uint64(uintptr(unsafe.Pointer(&content[0]))), uint64(min(most, len(content)))}
		err := u.ioctl(ioctlCopy, &words)
		if errors.Is(err, unix.ENOENT) && most > pageSize { // the range has several VMAs
			most = pageSize
			continue
		}
		copied := max(int64(words[4]), 0)
		if errors.Is(err, unix.EEXIST) && u.doubtful.Contains(addr) {
			copied, err = pageSize, nil
		}
		addr += uint64(copied)
		content = content[copied:]
		// The kernel says ENOMEM once it has begun to kill for want of memory, and EAGAIN while a report is unread.
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENOMEM) {
			u.receive()
			task.Nap()
		} else if err != nil {
			return err
		}
	}
	return nil
}

// putZeros serves a fault on a page that was never written. If that cannot be done just now, the thread faults again.
func (u *userfaultfd) putZeros(addr uint64) {
	if u.ioctl(ioctlZeropage, &[5]uint64{addr, pageSize}) != nil {
		_ = u.ioctl(ioctlWake, &[5]uint64{addr, pageSize}) // it fails only for a bad range
	}
}
