package runc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Lend returns a way to run one of the node's programs in the container, as Exec would, and to read its output.
// runc holds lock, which may be nil, until the program ends.
func (c Container) Lend(lock *os.File) func(ctx context.Context, program string, args ...string) ([]byte, error) {
	return func(ctx context.Context, program string, args ...string) ([]byte, error) {
		// The container can reach the file that one of its processes runs, so it gets a copy.
		copied, err := sealedCopy(program)
		if err != nil {
			return nil, err
		}
		defer copied.Close()
		var output, complaint cappedBuffer
		err = c.exec(ctx, append([]string{"/proc/self/fd/3"}, args...), []string{"--preserve-fds", "1"}, func(cmd *exec.Cmd) {
			cmd.ExtraFiles = []*os.File{copied, lock}
			cmd.Stdout = &output
			cmd.Stderr = &complaint
			cmd.WaitDelay = cleanupGrace
		})
		if err != nil && len(complaint) > 0 {
			err = fmt.Errorf("%w: %.200q", err, bytes.TrimSpace(complaint))
		}
		return output, err
	}
}

// cappedBuffer drops what comes after its first 64 KiB.
type cappedBuffer []byte

func (b *cappedBuffer) Write(data []byte) (int, error) {
	*b = append(*b, data[:min(len(data), 64<<10-len(*b))]...)
	return len(data), nil
}

func sealedCopy(program string) (*os.File, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate(filepath.Base(program), flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3, each can be executed
		fd, err = unix.MemfdCreate(filepath.Base(program), flags)
	}
	if err != nil {
		return nil, fmt.Errorf("copy %s to memory: %w", program, err)
	}
	copied := os.NewFile(uintptr(fd), program)
	_, writeErr := copied.Write(content)
	const seals = unix.F_SEAL_SEAL | unix.F_SEAL_WRITE | unix.F_SEAL_SHRINK | unix.F_SEAL_GROW
	_, sealErr := unix.FcntlInt(copied.Fd(), unix.F_ADD_SEALS, seals)
	if err := errors.Join(writeErr, sealErr); err != nil {
		return nil, errors.Join(err, copied.Close())
	}
	return copied, nil
}
