package edit

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/timerfd"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

func TestAge(t *testing.T) {
	dumped := Moment{Wall: time.Unix(1<<30, 0), Boot: "first", Uptime: 10 * time.Hour}
	for _, c := range []struct {
		name, boot   string
		wall, uptime time.Duration
		want         time.Duration
		refusal      string
	}{
		{"the same boot", "first", time.Hour, time.Hour, time.Hour, ""},
		{"a wall clock that was set back", "first", -time.Hour, time.Minute, time.Minute, ""},
		{"a machine that was paused", "first", time.Hour, time.Minute, time.Hour, ""},
		{"a node that has been up for longer", "second", time.Minute, 1000 * time.Hour, time.Minute, ""},
		{"a reboot", "second", time.Hour, -9 * time.Hour, time.Hour, ""},
		{"a node that is a little behind", "second", -time.Second, 0, 0, ""},
		{"a node that is far behind", "second", -time.Hour, 0, 0, "1h0m0s behind"},
		{"a node that is far ahead", "second", 4 * maxAge, 0, maxAge, ""},
	} {
		present := Moment{Wall: dumped.Wall.Add(c.wall), Boot: c.boot, Uptime: dumped.Uptime + c.uptime}
		if got := dumped.until(present); got != c.want {
			t.Errorf("%s: the age is %v, want %v", c.name, got, c.want)
		}
		expectRefusal(t, c.name, checkClocks(dumped, present, true), c.refusal)
	}
	expectRefusal(t, "no time namespaces, on the same boot", checkClocks(dumped, dumped, false), "")
	unknown := Moment{Wall: dumped.Wall}
	expectRefusal(t, "no time namespaces, on an unknown boot", checkClocks(unknown, unknown, false), "time namespaces")
}

// expectRefusal wants no error if there is no fragment.
func expectRefusal(t *testing.T, name string, err error, fragment string) {
	t.Helper()
	refusal, _ := errors.AsType[criu.Refusal](err)
	if (err == nil) != (fragment == "") || !strings.Contains(string(refusal), fragment) {
		t.Errorf("%s: got %v, want a refusal with %q", name, err, fragment)
	}
}

func TestTimerfdsCountTheAge(t *testing.T) {
	const age = 100 * time.Second
	for _, c := range []struct {
		name                  string
		left, interval, ticks uint64
		wantLeft              time.Duration
		wantTicks             uint64
	}{
		{"stopped", 0, 0, 0, 0, 0},
		{"stopped, with an interval", 0, 7, 0, 0, 0},
		{"not yet due", 130, 0, 0, 30 * time.Second, 0},
		{"due", 100, 0, 0, atOnce, 0},
		{"fired and not read", 0, 0, 1, 0, 1},
		{"periodic", 10, 40, 0, 30 * time.Second, 3},
		{"periodic and not read", 0, 40, 1, 20 * time.Second, 3},
		{"never", 1 << 62, 0, 0, farOff, 0},
	} {
		timer := &timerfd.TimerfdEntry{Vsec: &c.left, Isec: &c.interval, Ticks: &c.ticks}
		timer.SettimeFlags = new(uint32(unix.TFD_TIMER_ABSTIME))
		advanceTimerfds([]*fdinfo.FileEntry{{Tfd: timer}, {}}, age)
		left := durationOf(timer.GetVsec(), timer.GetVnsec())
		if left != c.wantLeft || timer.GetTicks() != c.wantTicks || timer.GetSettimeFlags() != 0 {
			t.Errorf("%s: got %v, want %v left and %d ticks", c.name, timer, c.wantLeft, c.wantTicks)
		}
	}
}

func TestWaitsAreShortened(t *testing.T) {
	for _, c := range []struct {
		name       string
		wait       wait
		left, want [2]uint64
	}{
		{"a timespec", wait{Unit: time.Nanosecond}, [2]uint64{12, 5}, [2]uint64{2, 5}},
		{"a timeval", wait{Unit: time.Microsecond}, [2]uint64{12, 5}, [2]uint64{2, 5}},
		{"run out", wait{Unit: time.Nanosecond}, [2]uint64{3, 0}, [2]uint64{0, 0}},
		{"a parent's", wait{Unit: time.Microsecond, Parent: true}, [2]uint64{3, 0}, [2]uint64{0, 250_000}},
		{"a parent's short one", wait{Unit: time.Microsecond, Parent: true}, [2]uint64{0, 9}, [2]uint64{0, 9}},
		{"endless", wait{Unit: time.Nanosecond}, [2]uint64{1<<63 - 1, 0}, [2]uint64{1<<63 - 1, 0}},
	} {
		m := newCraftedMemory()
		c.wait.PID, c.wait.Addr = 1, m.words(c.left[:]...)
		all := m.editors(t)
		imagetest.Must(t, shortenWaits(all, []wait{c.wait, c.wait}, 10*time.Second))
		buf := make([]byte, 2*image.WordSize)
		imagetest.Must(t, all.byPID[1].load(c.wait.Addr, buf))
		if got := [2]uint64{binary.NativeEndian.Uint64(buf), binary.NativeEndian.Uint64(buf[image.WordSize:])}; got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestRestartedSleepsAreToldFromOtherWaits(t *testing.T) {
	m := newCraftedMemory()
	left, other := m.words(5, 0), m.words(5, uint64(time.Second))
	p := m.process(t)
	for _, c := range []struct {
		name string
		args [6]uint64
		want callName
	}{
		{"nanosleep", [6]uint64{left, left}, callNanosleep},
		{"clock_nanosleep", [6]uint64{unix.CLOCK_MONOTONIC, 0, left, left}, callClockNanosleep},
		{"a sleep without a remainder", [6]uint64{left, 0}, otherCall},
		{"poll", [6]uint64{left, 1, 5000, left}, otherCall},
		{"poll of nothing", [6]uint64{0, 0, 5000, left}, otherCall},
		{"futex", [6]uint64{left, 128, 0, left}, otherCall},
		{"no timespec", [6]uint64{other, other}, otherCall},
	} {
		if got := (call{name: callRestart, args: c.args}).original(p).name; got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}
