// Package gpu saves the state of NVIDIA GPUs into the memory of the processes that use them, and brings it back.
//
// The driver does that work. It is called by a helper, rekindle-cuda, which runs in the container and loads the
// container's own libcuda. The node sends the helper a [Request] through a [Client], and the helper answers with [Serve].
package gpu

import (
	"strconv"
	"strings"
	"time"
)

// A Version is a driver's, such as 580.65.06.
type Version string

// The first branches of the driver with each feature.
const (
	// LeastDriver has the calls that save and restore a process.
	LeastDriver = 570
	// MovingDriver can restore a process on another GPU.
	MovingDriver = 580
	// jobDriver can save a job that uses several GPUs, and ipcDriver one whose processes share device memory.
	jobDriver = 590
	ipcDriver = 610
)

// AtLeast is false for a version that cannot be read.
func (v Version) AtLeast(branch int) bool {
	major, _, _ := strings.Cut(string(v), ".")
	number, err := strconv.Atoi(major)
	return err == nil && number >= branch
}

// Saved says which processes of a container have their GPU's state in their memory. Paths and IDs are the container's.
type Saved struct {
	// Library is the libcuda that they have loaded. With any other, a call may hang.
	Library string `json:"library"`
	// JobFile is set for processes that were launched as one job.
	JobFile string `json:"jobFile,omitempty"`
	PIDs    []int  `json:"pids"`
	// GPUs are the UUIDs of all that the container has, in the driver's order.
	GPUs []string `json:"gpus,omitempty"`
}

// An Action is what the helper is to do.
type Action string

// The actions.
const (
	// Survey changes nothing.
	Survey Action = "survey"
	// Suspend moves the state of the GPUs into the processes.
	Suspend Action = "suspend"
	// Resume undoes as much of a Suspend as has happened.
	Resume Action = "resume"
	// Adopt is Resume in a clone, whose GPUs may be other ones.
	Adopt Action = "adopt"
)

// Request is the helper's argument, as JSON.
type Request struct {
	Action  Action        `json:"action"`
	Timeout time.Duration `json:"timeout"`
	Saved
}

// Reply is the helper's output, as JSON. All but Failure is for a Survey.
type Reply struct {
	Failure string  `json:"failure,omitempty"`
	Driver  Version `json:"driver,omitempty"`
	// PIDs are those of the request's that use CUDA.
	PIDs    []int    `json:"pids,omitempty"`
	Devices []Device `json:"devices,omitempty"`
}

// A Device is one GPU, as the driver reports it.
type Device struct {
	UUID string `json:"uuid"`
	// Used is in bytes, and includes what other containers have on a GPU that is shared.
	Used uint64 `json:"used"`
	// Virtual is set for a vGPU, and Partitioned for a GPU in MIG mode.
	Virtual     bool `json:"virtual,omitempty"`
	Partitioned bool `json:"partitioned,omitempty"`
}

func uuidsOf(devices []Device) (uuids []string) {
	for _, device := range devices {
		uuids = append(uuids, device.UUID)
	}
	return uuids
}
