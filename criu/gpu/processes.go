package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/task"
)

// A Process is one of a container's, as /proc shows its use of a GPU.
type Process struct {
	// PID is the container's.
	PID  int
	Name string
	// Library is the libcuda that it has loaded, if any.
	Library string
	// Devices are the paths under /dev that it has open or mapped.
	Devices []string
	// Generators names the loaded libraries that draw random numbers on the GPU.
	Generators []string
	// Unified is how many bytes it maps of the driver for unified memory.
	Unified uint64
	// JobFile and MPSDirectory are from its environment.
	JobFile, MPSDirectory string
}

// JobVariable names the file through which the driver knows the processes of one job.
const JobVariable = "CUDA_CHECKPOINT_JOB_FILE"

// generators are by the start of a library's name.
var generators = map[string]string{"libtorch_cuda.": "PyTorch's CUDA generator", "libcurand.": "cuRAND"}

// Scan looks at a container's init and its descendants, while they run.
func Scan(initPID int) (processes []Process, _ error) {
	threads, err := task.Tree(initPID)
	if err != nil {
		return nil, err
	}
	for _, t := range threads {
		if t.ID != t.PID {
			continue
		}
		p, err := scan(t)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
			continue // it has just ended
		}
		if err != nil {
			return nil, err
		}
		processes = append(processes, p)
	}
	return processes, nil
}

func scan(t task.Thread) (Process, error) {
	name, nameErr := t.Read("comm")
	maps, mapsErr := t.Read("maps")
	environment, environmentErr := t.Read("environ")
	descriptors := task.File(t.HostPID, t.HostID, "fd")
	open, openErr := os.ReadDir(descriptors)
	p := Process{PID: int(t.PID), Name: strings.TrimSpace(name)}
	for _, fd := range open {
		target, _ := os.Readlink(path.Join(descriptors, fd.Name())) // it may have been closed
		p.addDevice(target)
	}
	for line := range strings.Lines(maps) {
		p.addMapping(line)
	}
	for variable := range strings.SplitSeq(environment, "\x00") {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case JobVariable:
			p.JobFile = value
		case "CUDA_MPS_PIPE_DIRECTORY":
			p.MPSDirectory = value
		}
	}
	return p, errors.Join(nameErr, mapsErr, environmentErr, openErr)
}

func (p *Process) addDevice(file string) {
	if strings.HasPrefix(file, "/dev/") && !slices.Contains(p.Devices, file) {
		p.Devices = append(p.Devices, file)
	}
}

func (p *Process) addMapping(line string) {
	at := strings.Index(line, " /")
	if at < 0 {
		return
	}
	file := strings.TrimSuffix(line[at+1:], "\n")
	p.addDevice(file)
	if file == "/dev/nvidia-uvm" {
		var start, end uint64
		_, _ = fmt.Sscanf(line, "%x-%x", &start, &end) // the kernel writes both
		p.Unified += end - start
	}
	if strings.HasPrefix(path.Base(file), "libcuda.so") {
		p.Library = file
	}
	for prefix, generator := range generators {
		if strings.HasPrefix(path.Base(file), prefix) && !slices.Contains(p.Generators, generator) {
			p.Generators = append(p.Generators, generator)
		}
	}
}

// holds returns the first of its devices whose path has one of the prefixes, or "".
func (p Process) holds(prefixes ...string) string {
	for _, device := range p.Devices {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(device, prefix) }) {
			return device
		}
	}
	return ""
}

func (p Process) String() string { return fmt.Sprintf("process %d (%q)", p.PID, p.Name) }
