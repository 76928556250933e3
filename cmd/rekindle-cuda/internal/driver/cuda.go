// Package driver calls NVIDIA's libcuda and NVML. The types follow cuda.h and nvml.h.
package driver

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/gpu"
)

// Driver is a [gpu.Driver].
type Driver struct {
	cuda library
	// initialize opens the GPUs, which only a restore needs, and only where persistence mode is off.
	initialize func() error
	nvml       func() (library, error)
}

type library uintptr

func (l library) symbol(name string) (uintptr, error) {
	address, err := purego.Dlsym(uintptr(l), name)
	if err != nil {
		return 0, fmt.Errorf("the driver's library has no %s", name)
	}
	return address, nil
}

// function binds a symbol to the Go type F.
func function[F any](in library, name string) (bound F, _ error) {
	address, err := in.symbol(name)
	if err != nil {
		return bound, err
	}
	purego.RegisterFunc(&bound, address)
	return bound, nil
}

func open(path string) (library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW)
	return library(handle), err
}

// Load loads the libcuda at path. jobFile may be "".
func Load(path, jobFile string) (*Driver, error) {
	// A restore must see every GPU of the container, whichever the application has chosen.
	err := os.Unsetenv("CUDA_VISIBLE_DEVICES")
	if jobFile != "" {
		err = errors.Join(err, os.Setenv(gpu.JobVariable, jobFile))
	}
	if err != nil {
		return nil, err
	}
	d := &Driver{nvml: sync.OnceValues(loadNVML)}
	d.cuda, err = open(path)
	d.initialize = sync.OnceValue(func() error {
		initialize, err := function[func(flags uint32) int32](d.cuda, "cuInit")
		if err != nil {
			return err
		}
		return d.check(initialize(0))
	})
	return d, err
}

// check turns a CUresult into an error.
func (d *Driver) check(result int32) error {
	if result == 0 {
		return nil
	}
	var name *byte
	nameOf, err := function[func(int32, **byte) int32](d.cuda, "cuGetErrorName")
	if err != nil || nameOf(result, &name) != 0 {
		return fmt.Errorf("CUDA error %d", result)
	}
	return errors.New(unix.BytePtrToString(name))
}

// call makes one of the calls that take a process and a pointer.
func call[T any](d *Driver, name string, pid int, argument *T) error {
	bound, err := function[func(int32, *T) int32](d.cuda, "cuCheckpointProcess"+name)
	if err != nil {
		return err
	}
	return d.check(bound(int32(pid), argument))
}

// Each call's arguments take 64 bytes, of which those that are reserved must be zero.
type (
	noArguments   [8]uint64
	lockArguments struct {
		timeoutMilliseconds uint32
		_                   [15]uint32
	}
	restoreArguments struct {
		pairs *gpuPair
		count uint32
		_     [13]uint32
	}
	gpuPair struct{ from, to [16]byte }
)

// Exists is false for a zombie too, which has no program.
func (*Driver) Exists(pid int) bool {
	_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return !errors.Is(err, os.ErrNotExist)
}

// UsesCUDA asks for the thread that the driver has in such a process. Its state would also be told of a job's launcher.
func (d *Driver) UsesCUDA(pid int) bool { return call(d, "GetRestoreThreadId", pid, new(int32)) == nil }

// State tells where a process stands.
func (d *Driver) State(pid int) (state gpu.State, err error) {
	err = call(d, "GetState", pid, &state)
	return state, err
}

// Lock makes the process's further calls wait, once its GPU has done what was queued.
func (d *Driver) Lock(pid int, timeout time.Duration) error {
	return call(d, "Lock", pid, &lockArguments{timeoutMilliseconds: uint32(max(timeout.Milliseconds(), 1))}) // zero is for ever
}

// Checkpoint copies a locked process's device memory into its own, and closes its GPUs.
func (d *Driver) Checkpoint(pid int) error { return call(d, "Checkpoint", pid, &noArguments{}) }

// Restore undoes Checkpoint.
func (d *Driver) Restore(pid int, moves []gpu.Move) error {
	pairs := make([]gpuPair, len(moves))
	for i, move := range moves {
		if err := errors.Join(parseUUID(move.From, &pairs[i].from), parseUUID(move.To, &pairs[i].to)); err != nil {
			return err
		}
	}
	arguments := restoreArguments{count: uint32(len(pairs))}
	if len(pairs) > 0 {
		arguments.pairs = &pairs[0]
	}
	if err := d.initialize(); err != nil {
		return fmt.Errorf("open the GPU: %w", err)
	}
	return call(d, "Restore", pid, &arguments)
}

// Unlock undoes Lock.
func (d *Driver) Unlock(pid int) error { return call(d, "Unlock", pid, &noArguments{}) }

func parseUUID(text string, uuid *[16]byte) error {
	decoded, err := hex.DecodeString(strings.ReplaceAll(strings.TrimPrefix(text, "GPU-"), "-", ""))
	if err != nil || len(decoded) != len(uuid) {
		return fmt.Errorf("%.64q is not the UUID of a GPU", text)
	}
	copy(uuid[:], decoded)
	return nil
}
