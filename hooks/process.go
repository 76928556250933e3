package hooks

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxProcFileBytes leaves room for a status file that lists the most groups a process can have.
const maxProcFileBytes = 1 << 20

// process is an open /proc/PID directory. It keeps meaning the same process after the PID is
// reused, and the kernel takes it as a pidfd.
type process struct{ dir *os.File }

func openProcess(pid int) (process, error) {
	dir, err := os.Open("/proc/" + strconv.Itoa(pid))
	return process{dir}, err
}

func (p process) close() { _ = p.dir.Close() }

// withFD keeps the descriptor open during fn, since an abandoned try may outlive close.
func (p process) withFD(fn func(fd int) error) error {
	conn, err := p.dir.SyscallConn()
	if err != nil {
		return err
	}
	var fnErr error
	err = conn.Control(func(fd uintptr) { fnErr = fn(int(fd)) })
	return errors.Join(err, fnErr)
}

func (p process) open(name string, flags int) (*os.File, error) {
	var fd int
	err := p.withFD(func(dir int) (err error) {
		fd, err = unix.Openat(dir, name, flags|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open %s/%s: %w", p.dir.Name(), name, err)
	}
	return os.NewFile(uintptr(fd), p.dir.Name()+"/"+name), nil
}

func (p process) read(name string) (string, error) {
	file, err := p.open(name, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxProcFileBytes))
	return string(content), err
}

func (p process) list(name string) ([]string, error) {
	dir, err := p.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// readMask returns a hexadecimal field of a file of "Key: value" lines, such as status.
func (p process) readMask(name, key string) (uint64, error) {
	content, err := p.read(name)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(content) {
		if value, ok := strings.CutPrefix(line, key+":"); ok {
			return strconv.ParseUint(strings.TrimSpace(value), 16, 64)
		}
	}
	return 0, fmt.Errorf("%s/%s has no %s", p.dir.Name(), name, key)
}

// namespace identifies the process's namespace of one kind, such as "net", by its inode.
func (p process) namespace(kind string) (uint64, error) {
	var stat unix.Stat_t
	if err := p.withFD(func(dir int) error { return unix.Fstatat(dir, "ns/"+kind, &stat, 0) }); err != nil {
		return 0, fmt.Errorf("stat %s/ns/%s: %w", p.dir.Name(), kind, err)
	}
	return stat.Ino, nil
}

// sharesOurNamespace reports whether the process is in the caller's namespace of one kind.
func (p process) sharesOurNamespace(kind string) (bool, error) {
	var ours unix.Stat_t
	err := unix.Stat("/proc/self/ns/"+kind, &ours)
	if errors.Is(err, unix.ENOENT) {
		return true, nil // The kernel was built without this kind.
	}
	if err != nil {
		return false, fmt.Errorf("stat /proc/self/ns/%s: %w", kind, err)
	}
	theirs, err := p.namespace(kind)
	return theirs == ours.Ino, err
}

// neighbours lists the processes that share one kind of namespace with this one.
func (p process) neighbours(kind string) ([]int, error) {
	wanted, err := p.namespace(kind)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		var ns unix.Stat_t
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && unix.Stat("/proc/"+entry.Name()+"/ns/"+kind, &ns) == nil && ns.Ino == wanted {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

func (p process) signal(sig unix.Signal) error {
	return p.withFD(func(fd int) error { return unix.PidfdSendSignal(fd, sig, nil, 0) })
}
