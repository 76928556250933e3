package pageout

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// regainHugePages does at once what khugepaged would take hours for, since a userfaultfd gives small pages.
// It changes no content. Where it fails, the pages stay small.
func (p *process) regainHugePages() {
	pidfd, err := unix.PidfdOpen(p.thread.HostPID, 0)
	if err != nil {
		return
	}
	defer unix.Close(pidfd)
	present, err := p.openPagemap()
	if err != nil {
		return
	}
	defer present.Close()
	for _, b := range p.blocks {
		if !b.huge {
			continue
		}
		// After a fork or a discard, a huge page would take more memory than the process has now.
		if own, _, _ := present.read(b, wholeBlock); own.count() == blockPages {
			advised := unix.RemoteIovec{Base: uintptr(b.start), Len: blockSize}
			_, _, _ = unix.Syscall6(unix.SYS_PROCESS_MADVISE, uintptr(pidfd), uintptr(unsafe.Pointer(&advised)), 1,
				unix.MADV_COLLAPSE, 0, 0)
		}
	}
}
