package machine

import (
	"log"
	"os"
	"os/exec"
	"syscall"
)

// A role is passed as the program's name, which ps shows and children do not inherit.
const (
	keeperRole = "testenv-keeper"
	initRole   = "testenv-init"
)

// TakeRole must be the first call of a program that starts machines. If the
// process is a keeper or an init, it does that job and never returns.
func TakeRole() {
	var err error
	switch os.Args[0] {
	case keeperRole:
		err = Machine{Dir: os.Args[1]}.keep()
	case initRole:
		err = Machine{Dir: os.Args[1]}.runInit()
	default:
		return
	}
	if err != nil {
		log.Fatalf("%s: %v", os.Args[0], err)
	}
	os.Exit(0)
}

func (m Machine) roleCommand(role string, files ...*os.File) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{role, m.Dir}, Dir: "/", ExtraFiles: files}
}

// inherited returns one of roleCommand's files, and keeps it from children.
func inherited(index int) *os.File {
	fd := 3 + index
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "inherited")
}
