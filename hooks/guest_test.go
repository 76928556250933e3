package hooks

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guestEnv makes the test binary play a container's process. Its value is a guestSpec.
const guestEnv = "HOOKS_TEST_GUEST"

// guestSpec is how the guest sets itself up before it prints "ready".
type guestSpec struct {
	// OwnRoot gives it an empty root, apart from a /tmp that anyone may write to.
	OwnRoot, ReadOnlyRoot bool
	UID                   uint32
	NoCapabilities        bool
	// BlockUSR1 blocks SIGUSR1 in every thread.
	BlockUSR1 bool
	// Children are started as a chain, each the parent of the next, with these argv[0].
	// Only they handle SIGUSR1 from the start.
	Children []string
	Depth    int
}

func init() {
	// /proc/PID/status shows the main thread's capabilities.
	if os.Getenv(guestEnv) != "" {
		runtime.LockOSThread()
	}
}

func TestMain(m *testing.M) {
	encoded := os.Getenv(guestEnv)
	if encoded == "" {
		os.Exit(m.Run())
	}
	var spec guestSpec
	orDie(json.Unmarshal([]byte(encoded), &spec))
	spec.run()
	unix.Exit(0) // The exit hooks of -race and -cover have no place in a guest.
}

func orDie(err error) {
	if err != nil {
		panic(err)
	}
}

func (s guestSpec) env() []string {
	encoded, err := json.Marshal(s)
	orDie(err)
	return []string{guestEnv + "=" + string(encoded)}
}

func usr1Set() *unix.Sigset_t {
	var set unix.Sigset_t
	set.Val[0] = 1 << (unix.SIGUSR1 - 1)
	return &set
}

func (s guestSpec) run() {
	if s.BlockUSR1 {
		// The mask that a Go program starts with is the only one that all its threads share.
		s.BlockUSR1 = false
		orDie(unix.PthreadSigmask(unix.SIG_BLOCK, usr1Set(), nil))
		orDie(unix.Exec("/proc/self/exe", os.Args, s.env()))
	}
	if s.Depth > 0 {
		s.handleUSR1()
	} else {
		removeUSR1Handler()
	}
	if s.OwnRoot {
		s.enterOwnRoot()
	}
	if s.UID != 0 {
		orDie(syscall.Setuid(int(s.UID)))
	}
	if s.NoCapabilities {
		var none [2]unix.CapUserData
		orDie(unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
	}
	if len(s.Children) > 0 {
		child := exec.Command("/proc/self/exe")
		child.Args[0], child.Stdin, child.Stdout, child.Stderr = s.Children[0], os.Stdin, os.Stdout, os.Stderr
		child.Env = guestSpec{Children: s.Children[1:], Depth: s.Depth + 1}.env()
		orDie(child.Run())
		return
	}
	fmt.Println("ready")
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		s.obey(orders.Text())
	}
}

// keptListener is out of the garbage collector's reach.
var keptListener net.Listener // only its socket matters

func listenShared() (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) { orDie(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)) })
	}}
	return config.Listen(context.Background(), "tcp4", ":8080")
}

func (s guestSpec) obey(order string) {
	switch order {
	case "handle":
		s.handleUSR1()
	case "listen":
		listener, err := listenShared()
		orDie(err)
		keptListener = listener
	case "ignore":
		signal.Ignore(unix.SIGUSR1)
	case "signalfd":
		_, err := unix.Signalfd(-1, usr1Set(), 0)
		orDie(err)
	case "sigwait":
		go func() {
			for errno := unix.EINTR; errno == unix.EINTR; {
				_, _, errno = unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(usr1Set())), 0, 0, 8, 0, 0)
			}
			fmt.Println("sigwait returned")
		}()
	}
	fmt.Println("did", order)
}

func (s guestSpec) handleUSR1() {
	// Ignoring it first makes the runtime install its handler anew.
	signal.Ignore(unix.SIGUSR1)
	received := make(chan os.Signal, 1)
	signal.Notify(received, unix.SIGUSR1)
	go func() {
		for range received {
			fmt.Println("signal at depth", s.Depth)
		}
	}()
}

// removeUSR1Handler undoes the Go runtime's handler, which os/signal cannot.
func removeUSR1Handler() {
	var defaultAction [4]uint64
	_, _, errno := unix.RawSyscall6(
		unix.SYS_RT_SIGACTION, uintptr(unix.SIGUSR1), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0,
	)
	if errno != 0 {
		panic(errno)
	}
}

func (s guestSpec) enterOwnRoot() {
	const root = "/tmp"
	orDie(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	orDie(unix.Mount("root", root, "tmpfs", 0, "mode=0755"))
	orDie(os.Mkdir(root+"/tmp", 0o755))
	orDie(unix.Mount("tmp", root+"/tmp", "tmpfs", 0, "mode=1777"))
	orDie(os.Mkdir(root+"/proc", 0o755))
	orDie(unix.Mount("/proc", root+"/proc", "", unix.MS_BIND|unix.MS_REC, ""))
	orDie(os.WriteFile(root+"/baked", nil, 0o644))
	if s.ReadOnlyRoot {
		orDie(unix.Mount("", root, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	}
	orDie(unix.Chroot(root))
}
