package sockets

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Inode identifies a socket on this machine.
type Inode uint32

// Held is a set of sockets that processes have open.
type Held map[Inode]bool

// Add adds the sockets of a process. One that has ended has none.
func (h Held) Add(pid int) error {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	descriptors, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(dir + descriptor.Name()) // it may just have been closed
		number, isSocket := strings.CutPrefix(target, "socket:[")
		if !isSocket {
			continue
		}
		if inode, err := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 32); err == nil {
			h[Inode(inode)] = true
		}
	}
	return nil
}
