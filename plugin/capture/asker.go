package capture

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/attributes"
	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/criu/tracee"
)

// AskerFlag makes the daemon's program run [Asker].
const AskerFlag = "ask"

// A question is for the threads of a frozen container. Attributes are those that are known already.
type question struct {
	Frozen     freezeRecord
	Init       int
	PIDs       []int
	Attributes attributes.Set
}

type answer struct {
	Attributes attributes.Set
	Failure    string
	Refused    bool
}

func (q question) ask(threads []task.Thread, lock *os.File) (attributes.Set, error) {
	freeze := func() error { return q.Frozen.freeze(lock) }
	frozen := tracee.Frozen{Threads: threads, PIDs: q.PIDs, Thaw: q.Frozen.Cgroup.Thaw, Freeze: freeze}
	err := tracee.Borrow(frozen, q.Attributes.Ask)
	return q.Attributes, err
}

// askApart asks from a process that outlives the daemon, as CRIU does. A tracer's death kills the process that it is
// asking, and that may have the only copy of a pod's state.
func (q question) askApart(lock *os.File) (attributes.Set, error) {
	encoded, err := json.Marshal(q)
	if err != nil {
		return q.Attributes, err
	}
	asker := exec.Command("/proc/self/exe", "-"+AskerFlag)
	asker.Stdin = bytes.NewReader(encoded)
	asker.ExtraFiles = []*os.File{lock}
	asker.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var got answer
	output, err := asker.Output()
	if err := errors.Join(err, json.Unmarshal(output, &got)); err != nil {
		return q.Attributes, fmt.Errorf("ask the threads for their settings: %w", err)
	}
	switch {
	case got.Refused:
		return got.Attributes, criu.Refusal(got.Failure)
	case got.Failure != "":
		return got.Attributes, errors.New(got.Failure)
	}
	return got.Attributes, nil
}

// Asker is the process that a keep starts to ask the threads. It holds the lock of the freeze until it ends.
func Asker() error {
	const lockFD = 3
	var q question
	if err := json.NewDecoder(os.Stdin).Decode(&q); err != nil {
		return err
	}
	lock := os.NewFile(lockFD, "lock")
	defer lock.Close()
	var got answer
	threads, err := task.Tree(q.Init)
	if err == nil {
		got.Attributes, err = q.ask(threads, lock)
	}
	if err != nil {
		got.Failure = err.Error()
		_, got.Refused = errors.AsType[criu.Refusal](err)
	}
	return json.NewEncoder(os.Stdout).Encode(got)
}
