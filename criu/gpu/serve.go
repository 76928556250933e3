package gpu

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// State is the driver's CUprocessState.
type State int32

// The states, with the driver's numbers.
const (
	Running State = iota
	Locked
	Checkpointed
	Failed
	Checkpointing
	Restoring
)

func (s State) String() string {
	names := []string{"running", "locked", "checkpointed", "failed", "checkpointing", "restoring"}
	if s < 0 || int(s) >= len(names) {
		return fmt.Sprint("state ", int32(s))
	}
	return names[s]
}

// A Move puts what was on one GPU on another. Both are UUIDs.
type Move struct{ From, To string }

// Driver has the calls of libcuda and NVML that the helper makes.
type Driver interface {
	Version() (Version, error)
	Devices() ([]Device, error)
	// Exists is false for a process that has ended.
	Exists(pid int) bool
	UsesCUDA(pid int) bool
	State(pid int) (State, error)
	Lock(pid int, timeout time.Duration) error
	Checkpoint(pid int) error
	Restore(pid int, moves []Move) error
	Unlock(pid int) error
}

// longestLock is how long the work that a process has queued on its GPU may take to end.
const longestLock = 10 * time.Second

// Serve carries out a request. The helper ends it by exiting, once the request's time is up.
func Serve(driver Driver, request Request) (reply Reply) {
	var err error
	switch request.Action {
	case Survey:
		reply, err = survey(driver, request.PIDs)
	case Suspend:
		err = suspend(driver, request.PIDs, min(longestLock, request.Timeout/2))
	case Resume:
		ended := func(pid int) bool { return !driver.Exists(pid) }
		err = resume(driver, slices.DeleteFunc(slices.Clone(request.PIDs), ended), nil)
	case Adopt:
		err = adopt(driver, request.Saved)
	default:
		err = fmt.Errorf("there is no action %q", request.Action)
	}
	if err != nil {
		return Reply{Failure: err.Error()}
	}
	return reply
}

func survey(driver Driver, pids []int) (reply Reply, err error) {
	reply.Driver, err = driver.Version()
	if err != nil || !reply.Driver.AtLeast(LeastDriver) {
		return reply, err
	}
	for _, pid := range pids {
		if !driver.UsesCUDA(pid) {
			continue
		}
		// The undo would resume a process that the application has suspended by itself.
		if err := expect(driver, pid, Running); err != nil {
			return reply, err
		}
		reply.PIDs = append(reply.PIDs, pid)
	}
	reply.Devices, err = driver.Devices()
	return reply, err
}

// suspend saves no process before all are locked, because the work of one may wait for that of another.
func suspend(driver Driver, pids []int, lockTimeout time.Duration) error {
	for _, pid := range pids {
		if err := driver.Lock(pid, lockTimeout); err != nil {
			return fmt.Errorf("lock process %d within %v: %w", pid, lockTimeout, err)
		}
	}
	for _, pid := range pids {
		if err := driver.Checkpoint(pid); err != nil {
			return fmt.Errorf("checkpoint process %d: %w", pid, err)
		}
	}
	return nil
}

// resume goes by each process's state, and so can follow any failure. It unlocks none before all are restored.
func resume(driver Driver, pids []int, moves []Move) error {
	var locked []int
	for _, pid := range pids {
		state, err := settledState(driver, pid)
		if err != nil {
			return err
		}
		if state == Checkpointed {
			if err := driver.Restore(pid, moves); err != nil {
				return fmt.Errorf("restore process %d: %w", pid, err)
			}
			state = Locked
		}
		if state == Locked {
			locked = append(locked, pid)
		} else if state != Running {
			return fmt.Errorf("the driver reports process %d as %v", pid, state)
		}
	}
	for _, pid := range locked {
		// A call can report an error after it has had its effect.
		unlockErr := driver.Unlock(pid)
		if err := expect(driver, pid, Running); err != nil {
			return fmt.Errorf("unlock process %d: %w", pid, errors.Join(unlockErr, err))
		}
	}
	return nil
}

// settledState waits for a call of an earlier helper, which goes on in the process although that helper was ended.
func settledState(driver Driver, pid int) (State, error) {
	for {
		state, err := driver.State(pid)
		if err != nil {
			return state, fmt.Errorf("ask for the state of process %d: %w", pid, err)
		}
		if state != Checkpointing && state != Restoring {
			return state, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func expect(driver Driver, pid int, wanted State) error {
	state, err := settledState(driver, pid)
	if err == nil && state != wanted {
		err = fmt.Errorf("the driver reports process %d as %v, and not as %v", pid, state, wanted)
	}
	return err
}

func adopt(driver Driver, saved Saved) error {
	for _, pid := range saved.PIDs {
		if err := expect(driver, pid, Checkpointed); err != nil {
			return err
		}
	}
	moves, err := planMoves(driver, saved.GPUs)
	if err != nil {
		return err
	}
	return resume(driver, saved.PIDs, moves)
}

// planMoves keeps each GPU's index. The driver wants a move for every GPU or for none, also for one that stays.
func planMoves(driver Driver, sources []string) ([]Move, error) {
	devices, err := driver.Devices()
	if err != nil {
		return nil, err
	}
	own := uuidsOf(devices)
	if slices.Equal(own, sources) {
		return nil, nil
	}
	if len(own) != len(sources) {
		return nil, fmt.Errorf("the source had %d GPUs, and the driver shows this container %d", len(sources), len(own))
	}
	version, err := driver.Version()
	if err != nil {
		return nil, err
	}
	if !version.AtLeast(MovingDriver) {
		return nil, fmt.Errorf("driver %s restores a process only on the GPU that it had; upgrade to %d", version, MovingDriver)
	}
	var moves []Move
	for i := range own {
		moves = append(moves, Move{From: sources[i], To: own[i]})
	}
	return moves, nil
}
