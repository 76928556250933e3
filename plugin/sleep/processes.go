package sleep

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// tick is the unit of the times in /proc.
const tick = 10 * time.Millisecond

type process struct {
	parent int
	// cpu includes that of the children that it has waited for. started is on the boot clock.
	cpu, started time.Duration
}

// processes tells the container's own from those of commands that were run in it, such as a probe's.
func (c Container) processes() (own, commands []process) {
	all := map[int]process{}
	for _, pid := range c.Cgroup.AllPIDs() {
		if p, found := readProcess(pid); found {
			all[pid] = p
		}
	}
	for pid, p := range all {
		root := pid
		for range len(all) {
			if _, inside := all[all[root].parent]; !inside {
				break
			}
			root = all[root].parent
		}
		// An orphan passes to the sandbox's process, if the pod shares its PIDs.
		if root == c.PID || kernel.ProcessOf(all[root].parent).RunsBeside(kernel.ProcessOf(root)) {
			own = append(own, p)
		} else {
			commands = append(commands, p)
		}
	}
	return own, commands
}

func readProcess(pid int) (p process, found bool) {
	const parentField, firstTime, lastTime, startField = 4, 14, 17, 22
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	field := func(number int) int {
		value, _ := blocked.StatField(string(stat), number) // the kernel writes numbers
		return int(value)
	}
	for number := firstTime; number <= lastTime; number++ {
		p.cpu += time.Duration(field(number)) * tick
	}
	p.parent = field(parentField)
	p.started = time.Duration(field(startField)) * tick
	return p, err == nil
}

// CPUTime is what the pod's own processes have used. It can fall when one ends.
func (p Pod) CPUTime() (used time.Duration) {
	for _, c := range p.Containers {
		own, _ := c.processes()
		for _, process := range own {
			used += process.cpu
		}
	}
	return used
}

// noteCommands takes one that is older than any probe's for a user's.
func (c Container) noteCommands(look *Look) {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // every kernel has this clock
	_, commands := c.processes()
	for _, command := range commands {
		look.Busy = true
		if time.Duration(uptime.Nano())-command.started > time.Duration(c.ProbeSeconds+1)*time.Second {
			look.Note(time.Now(), "a command running in container %s", c.Name)
		}
	}
}
