// Command pause holds a pod's namespaces open, and reaps the orphans of a pod
// that shares its PID namespace.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// The kernel reaps the children of a process that ignores SIGCHLD.
	signal.Ignore(syscall.SIGCHLD)
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	// How many IDs Go's threads take varies. Skipping some keeps them apart from those of a snapshot.
	for range 16 {
		_, _ = syscall.ForkExec("/nothing", nil, nil)
	}
	<-stop
}
