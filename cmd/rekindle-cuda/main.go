// Command rekindle-cuda saves and restores the GPU state of a container's processes. The daemon and the runtime run it
// inside the container, as the container's user. It is a program of its own because it is linked dynamically.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/cmd/rekindle-cuda/internal/driver"
	"github.com/rekindle-dev/rekindle/criu/gpu"
)

func main() {
	var request gpu.Request
	if len(os.Args) != 2 || json.Unmarshal([]byte(os.Args[1]), &request) != nil {
		fmt.Fprintln(os.Stderr, "rekindle-cuda is run by rekindled and rekindle-runtime, and is of no use by hand")
		os.Exit(2)
	}
	served := make(chan gpu.Reply, 1)
	go func() { served <- serve(request) }()
	// No call to the driver can be cancelled, and the caller may have died.
	reply := gpu.Reply{Failure: fmt.Sprintf("the driver did not answer within %v", request.Timeout.Round(time.Second))}
	select {
	case reply = <-served:
	case <-time.After(request.Timeout * 9 / 10):
	}
	if json.NewEncoder(os.Stdout).Encode(reply) != nil {
		os.Exit(1)
	}
}

func serve(request gpu.Request) gpu.Reply {
	loaded, err := driver.Load(request.Library, request.JobFile)
	if err != nil {
		return gpu.Reply{Failure: err.Error()}
	}
	return gpu.Serve(loaded, request)
}
