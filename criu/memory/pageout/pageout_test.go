package pageout

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/criu/task"
)

const arenaSize = 64 << 20

func TestMain(m *testing.M) {
	switch os.Args[0] {
	case "subject":
		beSubject()
	case "sleeper":
		beSleeper()
	case "watchdog":
		pid, _ := strconv.Atoi(os.Args[1])
		_ = unix.Kill(pid, unix.SIGKILL)
	default:
		os.Exit(m.Run())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// beSubject has three kinds of memory. For each line of input it does something to them, and prints their checksum.
func beSubject() {
	const readWrite = unix.PROT_READ | unix.PROT_WRITE
	private := must(unix.Mmap(-1, 0, arenaSize, readWrite, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	shared := must(unix.Mmap(-1, 0, 1<<20, readWrite, unix.MAP_SHARED|unix.MAP_ANONYMOUS))
	ofFile := must(unix.Mmap(int(must(os.Open("/proc/self/exe")).Fd()), 0, 1<<20, readWrite, unix.MAP_PRIVATE))
	random := rand.NewChaCha8([32]byte{1})
	for _, memory := range [][]byte{private, shared, ofFile[:64<<10], ofFile[512<<10:]} {
		must(random.Read(memory))
	}
	clear(ofFile[:pageSize]) // which is not what the file has
	for lines := bufio.NewScanner(os.NewFile(0, "")); lines.Scan(); {
		// The end comes back last.
		last := private[arenaSize-1<<20:]
		switch lines.Text() {
		case "discard":
			must(0, unix.Madvise(last[:64<<10], unix.MADV_DONTNEED))
		case "map over":
			const fixed = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_FIXED
			must(unix.MmapPtr(-1, 0, unsafe.Pointer(&last[128<<10]), 64<<10, readWrite, fixed))
		case "move":
			from, to := unsafe.Pointer(&last[256<<10]), unsafe.Pointer(&last[512<<10])
			must(unix.MremapPtr(from, 64<<10, to, 64<<10, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED|unix.MREMAP_DONTUNMAP))
		case "read by the kernel":
			reader, writer := must2(os.Pipe())
			must(writer.Write(last[768<<10:][:pageSize]))
			must(reader.Read(last[900<<10:][:pageSize]))
		case "fork":
			shared[0] = childSees(&last[len(last)-1])
		case "end a thread":
			ended := make(chan int)
			go func() {
				runtime.LockOSThread()
				ended <- unix.Gettid()
			}()
			<-ended
		}
		fmt.Println(crc32.ChecksumIEEE(private), crc32.ChecksumIEEE(shared), crc32.ChecksumIEEE(ofFile))
	}
}

func must2[A, B any](a A, b B, err error) (A, B) { return a, must(b, err) }

//go:norace
func childSees(at *byte) byte {
	pid, _, _ := unix.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	if pid == 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_EXIT_GROUP, uintptr(*at), 0, 0)
	}
	var status unix.WaitStatus
	must(0, await(int(pid), &status))
	return byte(status.ExitStatus())
}

// beSleeper puts a process to sleep, and dies at a step of that.
func beSleeper() {
	s := sleepOf(must(strconv.Atoi(os.Args[1])), os.Args[2])
	die := func() { _ = unix.Kill(os.Getpid(), unix.SIGKILL) }
	_, _ = nap(s, func(s *Sleep, wake func()) {
		switch os.Args[3] {
		case "stopped":
			s.Stopped = func() error { die(); return nil }
		case "asleep":
			s.Asleep = func(Sizes) { die() }
		case "resumed":
			slept := false
			s.Asleep = func(Sizes) { slept = true; wake() }
			s.Resumed = func() {
				if slept {
					die()
				}
			}
		}
	})
}

type subject struct {
	*exec.Cmd
	input  io.Writer
	output *bufio.Reader
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Args = args
	cmd.Stderr = os.Stderr
	return cmd
}

func startSubject(t *testing.T) subject {
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	s := subject{Cmd: command(t, "subject")}
	s.input = must(s.StdinPipe())
	s.output = bufio.NewReader(must(s.StdoutPipe()))
	must(0, s.Start())
	t.Cleanup(func() { _ = s.Wait() })
	s.ask("")
	return s
}

func (s subject) answer() string {
	line, _ := s.output.ReadString('\n') // one that has ended gives none
	return line
}

func (s subject) ask(line string) string {
	fmt.Fprintln(s.input, line)
	return s.answer()
}

func (s subject) kibibytes(field string) int {
	return must(strconv.Atoi(strings.Fields(must(task.Of(s.Process.Pid)).Status(field))[0]))
}

func sleepOf(pid int, dir string) Sleep {
	return Sleep{
		PIDs: func() []int { return []int{pid} }, File: filepath.Join(dir, "pages"),
		Watchdog: []string{"watchdog", strconv.Itoa(pid)},
		Stopped:  func() error { return nil }, Waking: func() {}, Resumed: func() {},
	}
}

var errWoken = errors.New("woken")

// nap tries until the process is idle. It wakes that as soon as it sleeps, unless adjust says otherwise.
func nap(s Sleep, adjust func(s *Sleep, wake func())) (sizes Sizes, err error) {
	for giveUp := time.Now().Add(time.Minute); time.Now().Before(giveUp); task.Nap() {
		ctx, cancel := context.WithCancelCause(context.Background())
		wake := func() { cancel(errWoken) }
		s.Asleep = func(Sizes) { wake() }
		adjust(&s, wake)
		asleep := s.Asleep
		s.Asleep = func(given Sizes) {
			sizes = given
			asleep(given)
		}
		if err = s.Run(ctx); !errors.Is(err, blocked.ErrBusy) {
			break
		}
	}
	return sizes, err
}

func asIs(*Sleep, func()) {}

func TestAWokenProcessDoesWhatOneThatNeverSleptDoes(t *testing.T) {
	awake, sleeper := startSubject(t), startSubject(t)
	s := sleepOf(sleeper.Process.Pid, t.TempDir())
	for round, action := range []string{"", "discard", "map over", "move", "read by the kernel", "fork", "end a thread"} {
		before := sleeper.kibibytes("RssAnon")
		sizes, err := nap(s, func(s *Sleep, wake func()) {
			s.Asleep = func(Sizes) {
				if left := sleeper.kibibytes("RssAnon") + sleeper.kibibytes("RssShmem"); left > before/20 {
					t.Errorf("%d of %d KiB are left", left, before)
				}
				fmt.Fprintln(sleeper.input, action)
				wake()
			}
		})
		if !errors.Is(err, errWoken) {
			t.Fatal(err)
		}
		if got, want := sleeper.answer(), awake.ask(action); got != want {
			t.Fatalf("after %q the checksums are %q, want %q", action, got, want)
		}
		if sizes.Freed < arenaSize*99/100 || round > 0 && sizes.Written > arenaSize/10 {
			t.Errorf("sleep %d: %+v", round, sizes)
		}
		if _, err := os.Stat(Device); err == nil && sizes.Eager > arenaSize/10 {
			t.Errorf("%d bytes had to be back before the first instruction", sizes.Eager)
		}
		if tracer := must(task.Of(sleeper.Process.Pid)).Number("TracerPid"); tracer != 0 {
			t.Errorf("thread %d still traces it", tracer)
		}
	}
}

func TestAFullDiskLeavesTheProcessAwake(t *testing.T) {
	p := startSubject(t)
	want := p.ask("")
	s := sleepOf(p.Process.Pid, t.TempDir())
	s.MinFreePercent = 100
	if _, err := nap(s, asIs); !errors.Is(err, errNoRoom) {
		t.Errorf("got %v, want %v", err, errNoRoom)
	}
	if got := p.ask(""); got != want {
		t.Errorf("the checksums are %q, want %q", got, want)
	}
}

func TestAChangedFileEndsTheProcess(t *testing.T) {
	p := startSubject(t)
	s := sleepOf(p.Process.Pid, t.TempDir())
	_, err := nap(s, func(s *Sleep, wake func()) {
		s.Asleep = func(Sizes) {
			file := must(os.OpenFile(s.File, os.O_WRONLY, 0))
			defer file.Close()
			must(file.WriteAt(make([]byte, arenaSize/2), must(file.Stat()).Size()/2-arenaSize/4))
			fmt.Fprintln(p.input)
			wake()
		}
	})
	if answer := p.answer(); !errors.Is(err, ErrLost) || answer != "" {
		t.Errorf("got %v and the answer %q, want %v and none", err, answer, ErrLost)
	}
}

func TestNoWrongByteIsReadIfTheTracerDies(t *testing.T) {
	for step, survives := range map[string]bool{"stopped": true, "asleep": false, "resumed": false} {
		p := startSubject(t)
		want := p.ask("")
		if err := command(t, "sleeper", strconv.Itoa(p.Process.Pid), t.TempDir(), step).Run(); err == nil {
			t.Fatalf("the tracer outlived the step %s", step)
		}
		// Without a userfaultfd, a process that has been resumed is whole.
		if got := p.ask(""); got != want && (survives || got != "") {
			t.Errorf("%s: the checksums are %q, want %q", step, got, want)
		}
	}
}
