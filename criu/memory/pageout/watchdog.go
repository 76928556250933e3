package pageout

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// If the last descriptor of a userfaultfd is closed, the missing pages read as zeros. So a child holds them too. It stays
// stopped before its first instruction, and takes next to no memory. If its tracer dies, it runs and kills the processes.

// startWatchdog may fail. Then all pages come back before the first instruction.
func (s *sleep) startWatchdog() {
	files := []uintptr{0, 1, 2}
	for _, p := range s.processes {
		if p.faults != nil {
			files = append(files, uintptr(p.faults.fd))
		}
	}
	attributes := &syscall.ProcAttr{Dir: "/", Files: files, Sys: &syscall.SysProcAttr{Ptrace: true, Setsid: true}}
	pid, err := syscall.ForkExec("/proc/self/exe", s.Watchdog, attributes)
	if err != nil {
		return
	}
	s.watchdog = pid
	var status unix.WaitStatus
	if err := await(pid, &status); err == nil && !status.Stopped() {
		s.watchdog = 0
	}
}

func (s *sleep) stopWatchdog() {
	if s.watchdog != 0 {
		_ = unix.Kill(s.watchdog, unix.SIGKILL) // it may have been killed already
		_ = await(s.watchdog, nil)
		s.watchdog = 0
	}
}

func await(pid int, status *unix.WaitStatus) error {
	for {
		if _, err := unix.Wait4(pid, status, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
