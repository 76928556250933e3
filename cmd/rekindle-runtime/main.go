// Command rekindle-runtime stands in for runc under containerd's runc shim.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

func main() {
	runc, err := exec.LookPath("runc")
	if err == nil {
		err = syscall.Exec(runc, append([]string{runc}, os.Args[1:]...), os.Environ())
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}
