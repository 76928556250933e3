package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Process is a PID. What cannot be read of it, as of one that has ended, is empty.
type Process int

func (p Process) file(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

func (p Process) list(name string) []string {
	content, _ := os.ReadFile(p.file(name))
	return strings.Split(string(content), "\x00")
}

func (p Process) link(name string) string {
	target, _ := os.Readlink(p.file(name))
	return target
}

// Dir is its working directory.
func (p Process) Dir() string { return p.link("cwd") }

// Flag returns the last value of a flag on its command line.
func (p Process) Flag(name string) (value string) {
	args := p.list("cmdline")
	for i, arg := range args {
		given, attached, hasValue := strings.Cut(arg, "=")
		switch {
		case given != "-"+name && given != "--"+name:
		case hasValue:
			value = attached
		case i+1 < len(args):
			value = args[i+1]
		}
	}
	return value
}

// LookPath finds a program as the process would.
func (p Process) LookPath(program string) (path string, found bool) {
	if filepath.IsAbs(program) {
		return program, executable(program)
	}
	// k3s wipes the start of its environment, and has runc beside it.
	dirs := filepath.Dir(p.link("exe"))
	for _, variable := range p.list("environ") {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs = value
		}
	}
	for _, dir := range filepath.SplitList(dirs) {
		if path = filepath.Join(dir, program); executable(path) {
			return path, true
		}
	}
	return "", false
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func (p Process) parent() Process {
	status, _ := os.ReadFile(p.file("status"))
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	var parent Process
	_, _ = fmt.Sscan(rest, &parent)
	return parent
}

// Kubelet finds the node's kubelet. Anyone can give a program that name, so it must be root's, and
// outside every container.
func Kubelet() (Process, bool) {
	self := Process(os.Getpid())
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		p := Process(pid)
		if pid == 0 || filepath.Base(strings.TrimSuffix(p.link("exe"), " (deleted)")) != "kubelet" {
			continue
		}
		if status, _ := os.ReadFile(p.file("status")); strings.Contains(string(status), "\nUid:\t0\t") && p.link("ns/pid") == self.link("ns/pid") && p.sameRoot() {
			return p, true
		}
	}
	return 0, false
}

func (p Process) sameRoot() bool {
	theirs, theirErr := os.Stat(p.file("root"))
	ours, ourErr := os.Stat("/")
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}
