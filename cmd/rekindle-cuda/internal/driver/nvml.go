package driver

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/gpu"
)

// NVML tells of the GPUs without making a context, which would take device memory from the workload.

// textSize holds a version or a UUID.
const textSize = 96

// nvmlError is an nvmlReturn_t other than success.
type nvmlError int32

const notSupported nvmlError = 3

func (e nvmlError) Error() string { return fmt.Sprint("NVML error ", int32(e)) }

func checkNVML(name string, result int32) error {
	if result != 0 {
		return fmt.Errorf("%s: %w", name, nvmlError(result))
	}
	return nil
}

func loadNVML() (library, error) {
	nvml, err := open("libnvidia-ml.so.1")
	if err != nil {
		return 0, err
	}
	return nvml, callNVML(nvml, "nvmlInit_v2")
}

// callNVML passes each argument as a word. Pointers must be converted in the call's own expression.
//
//go:uintptrescapes
func callNVML(nvml library, name string, arguments ...uintptr) error {
	address, err := nvml.symbol(name)
	if err != nil {
		return err
	}
	result, _, _ := purego.SyscallN(address, arguments...)
	return checkNVML(name, int32(result))
}

// Version is that of the kernel's module.
func (d *Driver) Version() (gpu.Version, error) {
	nvml, err := d.nvml()
	if err != nil {
		return "", err
	}
	var text [textSize]byte
	err = callNVML(nvml, "nvmlSystemGetDriverVersion", uintptr(unsafe.Pointer(&text)), textSize)
	return gpu.Version(unix.ByteSliceToString(text[:])), err
}

// Devices lists the GPUs that the container may open.
func (d *Driver) Devices() (devices []gpu.Device, _ error) {
	nvml, err := d.nvml()
	if err != nil {
		return nil, err
	}
	var count uint32
	if err := callNVML(nvml, "nvmlDeviceGetCount_v2", uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	for index := range uintptr(count) {
		device, err := describe(nvml, index)
		if err != nil {
			return nil, err
		}
		devices = append(devices, device)
	}
	return devices, nil
}

// memoryInfo is nvmlMemory_v2_t, whose used bytes leave out what the driver has reserved.
type memoryInfo struct {
	version                     uint32
	total, reserved, free, used uint64
}

func describe(nvml library, index uintptr) (gpu.Device, error) {
	const virtualGPU, migEnabled = 2, 1
	var (
		handle                       uintptr
		uuid                         [textSize]byte
		virtualization, mig, nextMIG uint32
	)
	if err := callNVML(nvml, "nvmlDeviceGetHandleByIndex_v2", index, uintptr(unsafe.Pointer(&handle))); err != nil {
		return gpu.Device{}, err
	}
	err := errors.Join(
		callNVML(nvml, "nvmlDeviceGetUUID", handle, uintptr(unsafe.Pointer(&uuid)), textSize),
		ifSupported(callNVML(nvml, "nvmlDeviceGetVirtualizationMode", handle, uintptr(unsafe.Pointer(&virtualization)))),
		ifSupported(callNVML(nvml, "nvmlDeviceGetMigMode", handle, uintptr(unsafe.Pointer(&mig)), uintptr(unsafe.Pointer(&nextMIG)))),
	)
	device := gpu.Device{
		UUID: unix.ByteSliceToString(uuid[:]), Virtual: virtualization == virtualGPU, Partitioned: mig == migEnabled,
	}
	// A container may not ask for the memory of a whole GPU of which it has a part.
	if err != nil || device.Partitioned {
		return device, err
	}
	memory := memoryInfo{version: uint32(unsafe.Sizeof(memoryInfo{})) | 2<<24}
	err = callNVML(nvml, "nvmlDeviceGetMemoryInfo_v2", handle, uintptr(unsafe.Pointer(&memory)))
	device.Used = memory.used
	return device, err
}

// ifSupported takes a GPU that lacks a feature for one that has it off.
func ifSupported(err error) error {
	if errors.Is(err, notSupported) {
		return nil
	}
	return err
}
