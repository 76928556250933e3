package blocked

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/task"
)

// A Task is a live thread, by the node's IDs.
type Task struct {
	PID int `json:"pid"`
	TID int `json:"tid"`
}

// Tasks lists the threads of those processes that are still there.
func Tasks(pids []int) (tasks []Task) {
	for _, pid := range pids {
		ids, _ := task.IDs(pid) // a thread that is not listed only goes without help
		for _, id := range ids {
			tasks = append(tasks, Task{pid, id})
		}
	}
	return tasks
}

func (t Task) path(name string) string { return task.File(t.PID, t.TID, name) }

// file is empty once the thread has ended.
func (t Task) file(name string) string {
	data, _ := os.ReadFile(t.path(name))
	return string(data)
}

// field returns what follows the colon on the line of that name.
func field(text, name string) string {
	_, rest, _ := strings.Cut(text, "\n"+name)
	line, _, _ := strings.Cut(rest, "\n")
	_, value, _ := strings.Cut(line, ":")
	return strings.TrimSpace(value)
}

// ID is the thread's ID in its container.
func (t Task) ID() uint32 { return innerID(t.file("status")) }

func innerID(status string) uint32 {
	ids := field(status, "NSpid")
	id, _ := strconv.ParseUint(ids[strings.LastIndexByte(ids, '\t')+1:], 10, 32)
	return uint32(id)
}

// sleepsIn tells how often the thread has given up its CPU.
func sleepsIn(status string) uint64 {
	count, _ := strconv.ParseUint(field(status, "voluntary_ctxt_switches"), 10, 64)
	return count
}

// Stat returns the number in a field of the thread's stat file.
func (t Task) Stat(number int) (uint64, error) { return StatField(t.file("stat"), number) }

// StatField returns the number in a field of such a file's text, as proc(5) counts them.
func StatField(text string, number int) (uint64, error) {
	const firstAfterName = 3
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if number-firstAfterName >= len(fields) {
		return 0, os.ErrProcessDone
	}
	return strconv.ParseUint(fields[number-firstAfterName], 10, 64)
}

func signalsIn(status, name string) uint64 {
	set, _ := strconv.ParseUint(field(status, name), 16, 64)
	return set
}

func (t Task) handles(signal unix.Signal) bool {
	return signalsIn(t.file("status"), "SigCgt")&(1<<(signal-1)) != 0
}

// hasProcessSignal reports whether the thread could run a handler for a signal that is pending for its process.
func (t Task) hasProcessSignal() bool {
	status := t.file("status")
	return signalsIn(status, "ShdPnd")&signalsIn(status, "SigCgt")&^signalsIn(status, "SigBlk") != 0
}

// stopped reports whether a signal has stopped the thread. The freezer of cgroup v1 can hide that from its state.
func (t Task) stopped() bool {
	return t.file("wchan") == "do_signal_stop" || strings.HasPrefix(field(t.file("status"), "State"), "T")
}

var (
	errRunning = errors.New("the thread is running")
	errNoCall  = errors.New("the thread is in no system call")
)

// call returns the call that the thread is in. With errNoCall, only PC and SP are set.
func (t Task) call() (Call, error) { return parseCall(t.file("syscall")) }

func parseCall(line string) (Call, error) {
	if strings.HasPrefix(line, "running") {
		return Call{}, errRunning
	}
	var values []uint64
	for word := range strings.FieldsSeq(line) {
		value, _ := strconv.ParseUint(word, 0, 64) // the number is -1 outside a call
		values = append(values, value)
	}
	switch len(values) {
	case 9:
		return Call{Number: values[0], Args: [6]uint64(values[1:]), SP: values[7], PC: values[8]}, nil
	case 3:
		return Call{SP: values[1], PC: values[2]}, errNoCall
	}
	return Call{}, errNoCall
}

func (t Task) isSocket(fd uint64) bool {
	target, _ := os.Readlink(t.path(fmt.Sprint("fd/", int32(fd))))
	return strings.HasPrefix(target, "socket:")
}

func (t Task) read(addr uint64, buf []byte) bool {
	local := unix.Iovec{Base: &buf[0], Len: uint64(len(buf))}
	moved, _ := unix.ProcessVMReadv(t.TID, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(buf)}}, 0)
	return moved == len(buf)
}

// pair reads two words, such as a timespec or an iovec.
func (t Task) pair(addr uint64) (first, second uint64, ok bool) {
	buf := make([]byte, 16)
	ok = t.read(addr, buf)
	return binary.NativeEndian.Uint64(buf), binary.NativeEndian.Uint64(buf[8:]), ok
}

// Timespec encodes a duration.
func Timespec(d time.Duration) []byte {
	seconds := binary.NativeEndian.AppendUint64(nil, uint64(d/time.Second))
	return binary.NativeEndian.AppendUint64(seconds, uint64(d%time.Second))
}

// Milliseconds rounds up, so that no wait ends early.
func Milliseconds(d time.Duration) uint64 {
	return uint64((d + time.Millisecond - 1) / time.Millisecond)
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel has this clock
	return time.Duration(now.Nano())
}

// ProcessCPUTime reads another process's CPU clock. It is zero for one that has ended.
func ProcessCPUTime(pid int) time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &used)
	return time.Duration(used.Nano())
}

// CPUTime is the thread's CPU clock. On a kernel that does not show that, it is its process's, which is no less.
func (t Task) CPUTime() (used time.Duration) {
	if _, err := fmt.Sscan(t.file("schedstat"), &used); err != nil || used == 0 {
		return ProcessCPUTime(t.PID)
	}
	return used
}
