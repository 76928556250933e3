package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// pipeSize is what a clone can print before postRestore is over: until then the shim reads nothing.
const pipeSize = 1 << 20

// streams stand between runc and the shim's console socket. The shim takes the first terminal
// that it is sent, so it must not see that of a restore which fails.
type streams struct {
	shimSocket string
	dir        string
	listener   *net.UnixListener
}

func (r *restoration) openStreams() (s streams, err error) {
	for _, f := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if isPipe(f) {
			// A smaller pipe still works. The owner lets the process open /dev/stdout, as runc's create does.
			_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, pipeSize)
			_ = f.Chown(int(r.Spec.Process.User.UID), -1)
		}
	}
	if s.shimSocket = r.call.ConsoleSocket; s.shimSocket == "" {
		return s, nil
	}
	if s.dir, err = os.MkdirTemp(filepath.Dir(s.shimSocket), ""); err != nil {
		return s, err
	}
	if s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(s.dir, "pty")}); err != nil {
		s.close()
	}
	return s, err
}

func (s streams) consoleSocket() string {
	if s.listener == nil {
		return ""
	}
	return s.listener.Addr().String()
}

// handOver passes the terminal that runc has sent on to the shim.
func (s streams) handOver() error {
	if s.listener == nil {
		return nil
	}
	_ = s.listener.SetDeadline(time.Now().Add(time.Second)) // runc has ended, so it is there or never comes
	from, err := s.listener.AcceptUnix()
	if err != nil {
		return fmt.Errorf("receive the terminal: %w", err)
	}
	defer from.Close()
	name, rights := make([]byte, unix.PathMax), make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := from.ReadMsgUnix(name, rights)
	if err != nil {
		return fmt.Errorf("receive the terminal: %w", err)
	}
	to, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: s.shimSocket})
	if err != nil {
		return err
	}
	_, _, err = to.WriteMsgUnix(name[:n], rights[:rightsLen], nil)
	return errors.Join(err, to.Close())
}

func (s streams) close() {
	if s.listener != nil {
		s.listener.Close()
	}
	if s.dir != "" {
		os.RemoveAll(s.dir)
	}
}

func isPipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// saveOutput moves what is in the container's output pipes to the end of a log.
func saveOutput(log string) {
	output := []byte("\nThe output of runc and of the restored process:\n")
	for _, f := range []*os.File{os.Stdout, os.Stderr} {
		if !isPipe(f) {
			continue
		}
		if fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", f.Fd()), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
			buffer := make([]byte, pipeSize)
			n, _ := unix.Read(fd, buffer) // fails if the pipe is empty
			output = append(output, buffer[:max(n, 0)]...)
			_ = unix.Close(fd)
		}
	}
	if f, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = f.Write(output) // the log is a courtesy
		f.Close()
	}
}
