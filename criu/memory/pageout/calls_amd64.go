package pageout

import "golang.org/x/sys/unix"

var forkCalls = []uint64{unix.SYS_FORK, unix.SYS_VFORK}
