package criu

import (
	"bufio"
	"os"
	"slices"
	"strings"
)

// Cause is where a failure lies.
type Cause int

// The causes.
const (
	// UnknownCause is that of an error which is only quoted.
	UnknownCause Cause = iota
	// HeldByProcess lies with what the process holds, so that another try would fail alike.
	HeldByProcess
	// Surroundings lies with the pod or the node, and says nothing about the process or its images.
	Surroundings
)

// Diagnosis is why CRIU failed. It serves as an error too.
type Diagnosis struct {
	Cause   Cause
	Message string
}

func (d Diagnosis) Error() string { return d.Message }

type symptom struct {
	logged string
	cause  Cause
	advice string
}

// symptoms are the errors that a user can act on, by a fragment of CRIU's own line.
var symptoms = []symptom{
	{"No space left on device", Surroundings, "the node's disk is full; free some space"},
	{"Can't get rlimit", Surroundings, "the node lacks CAP_SYS_RESOURCE, which CRIU needs for a process that is not root"},
	{"io_uring", HeldByProcess, "the process uses io_uring, which CRIU cannot save; make it use epoll"},
	{"Unsupported proto 262", HeldByProcess, "the process has a Multipath TCP socket, which CRIU cannot save; turn MPTCP off"},
	{"without peer", HeldByProcess, "the process is connected to a Unix datagram socket outside the pod; close it in preCheckpoint"},
	{"Dangling connection", HeldByProcess,
		"the process waits for a Unix socket outside the pod to accept it; close it in preCheckpoint"},
	{"is traced", Surroundings, "a debugger or profiler is attached to the process; detach it"},
	{"Can't dump ghost file", HeldByProcess, "the process holds a deleted file of over 1 GiB; close it in preCheckpoint"},
	{"Can't dump that handle", HeldByProcess,
		"the process watches a file that CRIU cannot find again; remove the watch in preCheckpoint"},
	{"Address already in use", Surroundings, "a port that the process listened on is taken; free it"},
	{"Can't fork for", Surroundings, "a process ID of the snapshot is taken in the pod's shared PID namespace"},
}

// harmless errors are also in the logs of dumps and restores that succeed.
var harmless = []string{"Can't setup RLIMIT_NOFILE for self"}

const maxQuotedLine = 300

// Diagnose says why CRIU failed, from its log. The message is empty if the log names no error.
func Diagnose(logPath string) Diagnosis {
	f, err := os.Open(logPath)
	if err != nil {
		return Diagnosis{}
	}
	defer f.Close()

	var first string
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		_, located, isError := strings.Cut(lines.Text(), "Error (")
		_, message, _ := strings.Cut(located, "): ")
		if !isError || slices.ContainsFunc(harmless, func(h string) bool { return strings.Contains(message, h) }) {
			continue
		}
		for _, s := range symptoms {
			if strings.Contains(message, s.logged) {
				return Diagnosis{Cause: s.cause, Message: s.advice}
			}
		}
		if first == "" && message != "" {
			first = "CRIU: " + message[:min(len(message), maxQuotedLine)]
		}
	}
	return Diagnosis{Message: first}
}
