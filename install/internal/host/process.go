package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/prometheus/procfs"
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

// Flag returns the last value of a flag on its command line.
func (p Process) Flag(name string) (value string) {
	args := p.list("cmdline")
	for i, arg := range args {
		given, attached, hasValue := strings.Cut(arg, "=")
		isFlag := given == "-"+name || given == "--"+name
		if isFlag && hasValue {
			value = attached
		} else if isFlag && i+1 < len(args) {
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
		if path := filepath.Join(dir, program); executable(path) {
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
	proc, err := procfs.NewProc(int(p))
	if err != nil {
		return 0
	}
	stat, _ := proc.Stat()
	return Process(stat.PPID)
}

// Kubelet finds the node's kubelet. Anyone can give a program that name, so it must be root's, and
// outside every container.
func Kubelet() (Process, bool) {
	all, _ := procfs.AllProcs()
	for _, proc := range all {
		p := Process(proc.PID)
		if filepath.Base(strings.TrimSuffix(p.link("exe"), " (deleted)")) != "kubelet" {
			continue
		}
		status, err := proc.NewStatus()
		if err == nil && status.UIDs[0] == 0 && p.shares("ns/pid") && p.shares("root") {
			return p, true
		}
	}
	return 0, false
}

// shares reports whether a link in /proc leads the process to the same file as it does this one.
func (p Process) shares(link string) bool {
	theirs, theirErr := os.Stat(p.file(link))
	ours, ourErr := os.Stat("/proc/self/" + link)
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}
