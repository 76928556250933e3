package restore

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// pipeSize is what a clone can print before postRestore is over: until then the shim reads nothing.
const pipeSize = 1 << 20

// preparePipes enlarges the container's standard streams. It also gives them to its user, as runc's
// create does, so that the process can open /dev/stdout.
func preparePipes(user specs.User) {
	for _, f := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if isPipe(f) {
			_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, pipeSize) // a smaller pipe still works
			_ = f.Chown(int(user.UID), -1)
		}
	}
}

// console stands between runc and the shim's console socket. The shim takes the first terminal
// that it is sent, so it must not see that of a restore which fails. Without a terminal it is zero.
type console struct {
	// socket is for runc.
	socket, shimSocket string
	listener           *net.UnixListener
}

func openConsole(shimSocket string) (console, error) {
	if shimSocket == "" {
		return console{}, nil
	}
	dir, err := os.MkdirTemp(filepath.Dir(shimSocket), "")
	if err != nil {
		return console{}, err
	}
	socket := filepath.Join(dir, "pty")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		os.Remove(dir)
		return console{}, err
	}
	return console{socket: socket, shimSocket: shimSocket, listener: listener}, nil
}

// handOver passes the terminal that runc has sent on to the shim.
func (c console) handOver() error {
	if c.listener == nil {
		return nil
	}
	_ = c.listener.SetDeadline(time.Now().Add(time.Second)) // runc has ended, so it is there or never comes
	from, err := c.listener.AcceptUnix()
	if err != nil {
		return fmt.Errorf("receive the terminal: %w", err)
	}
	defer from.Close()
	name := make([]byte, unix.PathMax)
	rights := make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := from.ReadMsgUnix(name, rights)
	if err != nil {
		return fmt.Errorf("receive the terminal: %w", err)
	}
	to, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: c.shimSocket})
	if err != nil {
		return err
	}
	defer to.Close()
	_, _, err = to.WriteMsgUnix(name[:n], rights[:rightsLen], nil)
	return err
}

func (c console) close() {
	if c.listener != nil {
		c.listener.Close()
		os.RemoveAll(filepath.Dir(c.socket))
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
		fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", f.Fd()), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err == nil {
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
