package tracee

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// TakeFD returns the open file behind one of the process's descriptors, which the process keeps.
// Its flags are shared, and [os.File.Fd] leaves them as they are.
func (t *Thread) TakeFD(fd uint32) (*os.File, error) {
	process, err := unix.PidfdOpen(t.HostPID, 0)
	if err != nil {
		return nil, fmt.Errorf("open process %d: %w", t.PID, err)
	}
	defer unix.Close(process)
	own, err := unix.PidfdGetfd(process, int(fd), 0)
	if err != nil {
		return nil, fmt.Errorf("take descriptor %d of process %d: %w", fd, t.PID, err)
	}
	return os.NewFile(uintptr(own), fmt.Sprintf("descriptor %d of process %d", fd, t.PID)), nil
}

// GiveFD makes file the process's descriptor fd, in place of any that it has.
func (t *Thread) GiveFD(file *os.File, fd uint32, closeOnExec bool) error {
	if err := t.give(file, uint64(fd), closeOnExec); err != nil {
		return fmt.Errorf("give descriptor %d to process %d: %w", fd, t.PID, err)
	}
	return nil
}

func (t *Thread) give(file *os.File, fd uint64, closeOnExec bool) error {
	received, err := t.LendFD(file)
	if err != nil {
		return err
	}
	if received != fd {
		if _, err := t.Call(unix.SYS_DUP3, received, fd, 0); err != nil {
			return err
		}
		if _, err := t.Call(unix.SYS_CLOSE, received); err != nil {
			return err
		}
	}
	if closeOnExec {
		_, err = t.Call(unix.SYS_FCNTL, fd, unix.F_SETFD, unix.FD_CLOEXEC)
	}
	return err
}

// LendFD sends file to the process over a socket pair of its own, and returns the descriptor that it got.
func (t *Thread) LendFD(file *os.File) (uint64, error) {
	sender, receiver, err := t.socketPair()
	if err != nil {
		return 0, err
	}
	defer t.Close(uint64(receiver))
	socket, err := t.TakeFD(sender)
	t.Close(uint64(sender))
	if err != nil {
		return 0, err
	}
	defer socket.Close()
	rights := unix.UnixRights(int(file.Fd()))
	if err := unix.Sendmsg(int(socket.Fd()), nil, rights, nil, 0); err != nil {
		return 0, err
	}
	clear(rights)
	if err := t.receiveControl(receiver, rights); err != nil {
		return 0, err
	}
	if binary.NativeEndian.Uint64(rights) != uint64(unix.CmsgLen(4)) {
		return 0, errors.New("the kernel did not pass it on")
	}
	return uint64(binary.NativeEndian.Uint32(rights[unix.CmsgLen(0):])), nil
}

// Close closes a descriptor that the process was given. That fails only if the process has ended, as the next call then does.
func (t *Thread) Close(fd uint64) { _, _ = t.Call(unix.SYS_CLOSE, fd) }

func (t *Thread) socketPair() (first, second uint32, err error) {
	pair := make([]byte, 8)
	addr, err := t.Put(pair)
	if err != nil {
		return 0, 0, err
	}
	if _, err := t.Call(unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_DGRAM, 0, addr); err != nil {
		return 0, 0, err
	}
	err = t.Read(addr, pair)
	return binary.NativeEndian.Uint32(pair), binary.NativeEndian.Uint32(pair[4:]), err
}

// receiveControl fills control from the message that waits on a socket of the process.
func (t *Thread) receiveControl(socket uint32, control []byte) error {
	addr, err := t.Put(control)
	if err != nil {
		return err
	}
	type msghdr struct{ Name, NameLen, Iov, IovLen, Control, ControlLen, Flags uint64 }
	header, err := binary.Append(nil, binary.NativeEndian, msghdr{Control: addr, ControlLen: uint64(len(control))})
	if err != nil {
		return err
	}
	headerAddr, err := t.Put(header)
	if err != nil {
		return err
	}
	if _, err := t.Call(unix.SYS_RECVMSG, uint64(socket), headerAddr, unix.MSG_DONTWAIT); err != nil {
		return err
	}
	return t.Read(addr, control)
}
