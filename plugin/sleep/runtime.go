package sleep

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// AnswerName is what the runtime's program is called when it stands in for a probe's command. It exits at once.
const AnswerName = "rekindle-answer"

// Before wakes the pod of a container that a call of the shim's is about to act on. It reports an exec probe of a
// sleeping pod as answered, and the caller then does not pass that on.
func Before(state record.Root, call runc.Call) (answered bool, _ error) {
	causes := map[string]string{"exec": "a command", "kill": "a signal", "pause": "a pause", "checkpoint": "a checkpoint"}
	cause, acts := causes[call.Command]
	// SIGKILL ends a stopped process too, and must not wait for a disk.
	if !acts || call.Command == "kill" && call.Forces() {
		return false, nil
	}
	dir := state.Container(call.ID)
	plan, err := dir.Plan()
	if err != nil {
		return false, nil
	}
	socket := state.SleepSocket(plan.Pod.UID)
	if process, err := disk.Read[specs.Process](call.Process); err == nil && len(process.Args) > 0 {
		cause = fmt.Sprintf("the command %.64q", path.Base(process.Args[0]))
		if !process.Terminal && slices.Contains(plan.Facts.OwnCommands, snapshot.CommandOf(process.Args)) {
			answer, answered := ask(socket, request{ContainerID: call.ID, Command: process.Args, Cause: cause})
			if !answered {
				return false, nil
			}
			return true, standIn(answer, call.PIDFile)
		}
	}
	WakeFor(state, plan, cause)
	return false, nil
}

// WakeFor is [Wake] for what counts as activity. It reports whether the pod has ever had a sleeper.
func WakeFor(state record.Root, plan record.Plan, cause string) (slept bool) {
	state.Container(plan.ContainerID).MarkUsed(cause) // first, so that a sleeper which does not listen yet finds it
	socket := state.SleepSocket(plan.Pod.UID)
	Wake(socket, cause)
	_, err := os.Lstat(socket)
	return err == nil
}

// standIn leaves the shim a process to wait for, as runc would.
func standIn(probe Command, pidFile string) error {
	_, _ = os.Stdout.Write(probe.Output) // nobody need read it
	process, err := os.StartProcess("/proc/self/exe", []string{AnswerName}, &os.ProcAttr{Dir: "/"})
	if err != nil {
		return err
	}
	return os.WriteFile(pidFile, []byte(strconv.Itoa(process.Pid)), 0o600)
}
