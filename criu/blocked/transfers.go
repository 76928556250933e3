package blocked

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
)

// A call that has moved a part of its data returns that part's size at a freeze. It cannot be made again, since its
// result would lack the first part.

// pipeBuf is the size up to which a pipe takes all or nothing.
const pipeBuf = 4096

// AwaitWrites waits for a moment at which no thread is held up in a large write. It returns a [criu.Refusal] if none comes.
func AwaitWrites(pids []int) error {
	const patience, period = time.Second, 5 * time.Millisecond
	giveUp := uptime() + patience
	for {
		writer, size := largeWrite(pids)
		if size == 0 {
			return nil
		}
		if uptime() > giveUp {
			return criu.Refuse("the thread %q is held up in a write of %d bytes, which a pause would cut short; "+
				"let the other end read it before the capture", strings.TrimSpace(writer.file("comm")), size)
		}
		time.Sleep(period)
	}
}

func largeWrite(pids []int) (Task, uint64) {
	for _, task := range Tasks(pids) {
		call, err := task.call()
		if err != nil {
			continue
		}
		// A write to a disk waits in another state, and ends before the freeze does.
		if size := task.writeSize(call); size > pipeBuf && strings.HasPrefix(field(task.file("status"), "State"), "S") {
			return task, size
		}
	}
	return Task{}, 0
}

func (t Task) writeSize(c Call) (size uint64) {
	const iovecSize, mostIovecs, iovecsInMsghdr = 16, 1024, 16
	iovecs, count := c.Args[1], c.Args[2]
	switch native().kindOf(c.Number) {
	case write:
		return c.Args[2]
	case sendmsg:
		iovecs, count, _ = t.pair(c.Args[1] + iovecsInMsghdr)
	case writev:
	default:
		return 0
	}
	for i := range min(count, mostIovecs) {
		_, length, _ := t.pair(iovecs + i*iovecSize)
		size += length
	}
	return size
}

// CutShort reports whether the freeze has ended a receive with MSG_WAITALL that had got a part of its data.
func (r Registers) CutShort(c Call) bool {
	return r.ABI.waitsForAll(c) && r.in(c) && *r.PC == c.PC && *r.Result > 0 && *r.Result < c.Args[2]
}

func (a ABI) waitsForAll(c Call) bool {
	return a.kindOf(c.Number) == recvfrom && c.Args[3]&unix.MSG_WAITALL != 0
}

// Connecting returns the descriptors for which a process's threads are in connect.
func Connecting(pid int) (fds []int) {
	for _, task := range Tasks([]int{pid}) {
		if call, err := task.call(); err == nil && call.Number == unix.SYS_CONNECT {
			fds = append(fds, int(int32(call.Args[0])))
		}
	}
	return fds
}
