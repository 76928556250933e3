package blocked

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// An ABI is how one architecture makes system calls.
type ABI struct {
	// instruction makes a call.
	instruction string
	kindOf      func(number uint64) kind
	// numbers are those of the calls that restart_syscall carries on.
	nanosleep, clockNanosleep, poll, futex uint64
	// step decodes one instruction for [ABI.reads].
	step func(code []byte, arg int) step
}

// AMD64 returns that architecture's ABI.
func AMD64() ABI {
	return ABI{
		instruction: "\x0f\x05", kindOf: amd64Kind, step: amd64Step,
		nanosleep: 35, clockNanosleep: 230, poll: 7, futex: 202,
	}
}

// ARM64 returns that architecture's ABI. It has no poll, and its ppoll needs no help.
func ARM64() ABI {
	return ABI{
		instruction: "\x01\x00\x00\xd4", kindOf: arm64Kind, step: arm64Step,
		nanosleep: 101, clockNanosleep: 115, futex: 98,
	}
}

func native() ABI {
	if runtime.GOARCH == "arm64" {
		return ARM64()
	}
	return AMD64()
}

func amd64Kind(number uint64) kind {
	switch number {
	case 35:
		return nanosleep
	case 230:
		return clockNanosleep
	case 7:
		return poll
	case 202:
		return futex
	case 232, 281: // epoll_wait, epoll_pwait
		return epollWait
	case 441:
		return epollWait2
	case 128:
		return sigtimedwait
	case 65:
		return semop
	case 220:
		return semtimedop
	case 208, 333: // io_getevents, io_pgetevents
		return getevents
	case 0, 19, 40, 42, 43, 288, 47, 299, 307: // read, readv, sendfile, connect, accept, accept4, recvmsg, recvmmsg, sendmmsg
		return socketCall
	case 45:
		return recvfrom
	case 1, 44: // write, sendto
		return write
	case 20:
		return writev
	case 46:
		return sendmsg
	case 275:
		return splice
	case 219:
		return restart
	}
	return other
}

func arm64Kind(number uint64) kind {
	switch number {
	case 101:
		return nanosleep
	case 115:
		return clockNanosleep
	case 98:
		return futex
	case 22:
		return epollWait
	case 441:
		return epollWait2
	case 137:
		return sigtimedwait
	case 193:
		return semop
	case 192:
		return semtimedop
	case 4, 292: // io_getevents, io_pgetevents
		return getevents
	case 63, 65, 71, 203, 202, 242, 212, 243, 269: // as on amd64
		return socketCall
	case 207:
		return recvfrom
	case 64, 206: // write, sendto
		return write
	case 66:
		return writev
	case 211:
		return sendmsg
	case 76:
		return splice
	case 128:
		return restart
	}
	return other
}

// Registers point into those of a stopped or dumped thread. On arm64, Result and the first argument are one register.
type Registers struct {
	ABI                    ABI
	PC, SP, Number, Result *uint64
	Args                   [6]*uint64
}

// The kernel's own results, which it turns into EINTR or another try.
const (
	restartIfAsked       = 512
	restartUnlessHandled = 514
	restartFromBlock     = 516
)

func (r Registers) failedWith(errno int64) bool { return int64(*r.Result) == -errno }

// in reports whether the thread has run no code of its own since it made the call.
func (r Registers) in(c Call) bool {
	for i := 1; i < len(c.Args); i++ {
		if *r.Args[i] != c.Args[i] {
			return false
		}
	}
	return *r.SP == c.SP && (*r.Number == c.Number || r.ABI.kindOf(*r.Number) == restart)
}

// Interrupted reports whether the thread would not wait on in c as if nothing had happened.
func (r Registers) Interrupted(c Call) bool {
	if !r.in(c) {
		return false
	}
	switch *r.PC {
	case c.PC:
		return r.failedWith(int64(unix.EINTR)) || r.failedWith(restartFromBlock) || r.failedWith(restartUnlessHandled)
	case c.PC - uint64(len(r.ABI.instruction)):
		// The call is made again, but its timeout would begin anew, or the state of its restart may be lost.
		timed := timeoutOf(r.ABI.kindOf(c.Number), c.Args) != nil
		return *r.Args[0] == c.Args[0] && (timed || *r.Number != c.Number)
	}
	return false
}

// waitedIn reports whether a stop has found the thread still waiting in c, with nothing to return.
func (r Registers) waitedIn(c Call) bool {
	errno := -int64(*r.Result)
	ended := errno == int64(unix.EINTR) || errno >= restartIfAsked && errno <= restartFromBlock
	return *r.SP == c.SP && (*r.PC == c.PC && ended || *r.PC == c.PC-uint64(len(r.ABI.instruction)))
}

// Rewind makes the thread's next instruction the call.
func (r Registers) Rewind(c Call) {
	*r.Result = c.Number
	*r.Args[0] = c.Args[0]
	*r.Number = c.Number
	*r.PC = c.PC - uint64(len(r.ABI.instruction))
}

// Interrupt ends the call with EINTR, as a signal's handler does.
func (r Registers) Interrupt(c Call) {
	errno := int64(unix.EINTR)
	*r.Result = uint64(-errno)
	*r.PC = c.PC
}
